"""What the ranks of test_ranks.py do. A rank must be able to import it."""

import os
import signal
import threading


def add_ranks(cores):
    import torch

    from patchspark.core.aspect.group import join_group

    with join_group(2) as group:
        total = torch.tensor(group.rank + 1)
        torch.distributed.all_reduce(total)
        print(f"rank {group.rank} has {cores} cores and the total {total}")


def refuse(cores):
    if os.environ["RANK"] == "1":
        raise PermissionError("no\nentry")
    threading.Event().wait()


def be_killed(cores):
    if os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
    threading.Event().wait()
