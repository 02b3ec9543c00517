"""The entry point for `spark-submit jobs/submit.py VERB ...`."""

import sys

from patchspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
