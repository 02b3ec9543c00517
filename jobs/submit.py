"""The entry point for `spark-submit jobs/submit.py VERB ...`."""

import sys

from patchspark.cli.main import main
from patchspark.engines.submitted import separate_messages

if __name__ == "__main__":
    separate_messages()
    sys.exit(main())
