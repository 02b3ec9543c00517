"""How long a command waits for a plain folder: the first time, and when nothing has changed.

    python benchmarks/plain_folder.py ~/Pictures

`info` is timed, since it opens the folder as every verb does and then has no more to do.
"""

import os
import statistics
import sys
import tempfile

from harness import command


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        first, *later = (command("info", "--corpus", sys.argv[1]) for _ in range(6))
    print(
        f"{first.summary['files']:,} files, {first.summary['bytes'] / 1e6:,.0f} MB:"
        f" first {first.seconds:.1f} s, {first.peak_megabytes:.0f} MB;"
        f" then {statistics.median(run.seconds for run in later):.2f} s (median of {len(later)})"
    )


if __name__ == "__main__":
    main()
