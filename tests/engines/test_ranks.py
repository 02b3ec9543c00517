import logging

import psutil
import pytest

from patchspark import PatchsparkError
from patchspark.engines.ranks import run_ranks
from patchspark.engines.threads import ThreadsEngine
from tests.engines import rank_work


def test_ranks_form_one_group_and_share_the_cores(caplog):
    with caplog.at_level(logging.INFO, "patchspark"):
        run_ranks(ThreadsEngine(6), rank_work.add_ranks, 2)
    assert {f"rank {n} has 3 cores and the total 3" for n in (0, 1)} <= set(caplog.messages)


@pytest.mark.parametrize(
    ("work", "cause"),
    [(rank_work.refuse, "PermissionError: no entry"), (rank_work.be_killed, "it was .* signal 9")],
)
def test_a_ranks_failure_is_named_and_ends_the_other(work, cause):
    before = set(psutil.Process().children())
    with pytest.raises(PatchsparkError, match=f"^training failed in rank 1: {cause}"):
        run_ranks(ThreadsEngine(2), work, 2)
    assert set(psutil.Process().children()) <= before
