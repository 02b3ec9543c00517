"""The entry point for `spark-submit jobs/submit.py VERB ...`."""

import sys

from patchspark.cli.main import main
from patchspark.engines.submitted import submitted_driver

if __name__ == "__main__":
    with submitted_driver():
        status = main()
    sys.exit(status)
