"""`python -m patchspark`."""

import sys

from patchspark.cli.main import main

sys.exit(main())
