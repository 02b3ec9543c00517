"""Cuts the items into rounds of about equal duration, and each round into batches."""

import heapq
import math
from collections import defaultdict

import numpy as np
import pyarrow as pa

from patchspark.corpus.columns import lengths, numbers_in, take_rows
from patchspark.corpus.ingestion.intake import Batch
from patchspark.corpus.sources.files import OPENING_COST
from patchspark.corpus.sources.urls import host_of

ROUND_SECONDS = 20.0
"""About the most work that a killed run loses."""

FIRST_BATCH_BYTES = 16 * 10**6
_MAX_BATCH_ITEMS = 8192
_MAX_ROUND_ITEMS = 250_000
_ROW_GROUP_BYTES = 2 * 10**9
"""The most that a round takes on so as to finish a row group."""
_GROWTH = 4
_URL_COST = 200_000
"""What fetching a URL costs, as bytes read."""


class Schedule:
    """Rounds start small, and grow or shrink with the pace that was measured."""

    def __init__(self, items: pa.Table, workers: int, per_host: int) -> None:
        self._items, self._workers, self._per_host = items, workers, per_host
        self._done_before = np.concatenate([[0], np.cumsum(_costs(items))])
        self._budget = float(workers * FIRST_BATCH_BYTES)
        self._start = self._end = 0

    @property
    def is_finished(self) -> bool:
        return self._start == len(self._items)

    def next_round(self) -> list[Batch]:
        """The same items again, until `finish_round`."""
        start = self._start
        # Rounds in a compressed tar double, or skipping to their start would take square time.
        lead = self._items["lead"][start].as_py()
        most = start + min(self._workers * _MAX_BATCH_ITEMS, _MAX_ROUND_ITEMS)
        is_last = self._done_before[-1] - self._done_before[start] < 1.5 * self._budget
        wanted = len(self._items) if is_last else self._end_after(self._budget)
        self._end = max(min(max(wanted, start + self._workers), most), self._end_after(lead))
        self._end = self._end_of_row_group(min(self._end, len(self._items)), most)
        return self._batches(self._items[start : self._end].combine_chunks())

    def finish_round(self, seconds: float) -> None:
        cost = self._done_before[self._end] - self._done_before[self._start]
        self._budget = cost * min(_GROWTH, max(ROUND_SECONDS / max(seconds, 1e-3), 1 / _GROWTH))
        self._start = self._end

    def _end_of_row_group(self, end: int, most: int) -> int:
        """A round that began within a table's row group would have to unpack its start again."""
        rest = self._items[end : max(min(most, self._end_after(_ROW_GROUP_BYTES)), end)]
        is_within = (lengths(rest["column"]) > 0) & (numbers_in(rest["lead"]) > 0)
        return end + int(np.append(is_within, False).argmin())

    def _end_after(self, cost: float) -> int:
        return int(self._done_before.searchsorted(self._done_before[self._start] + cost))

    def _batches(self, items: pa.Table) -> list[Batch]:
        is_url = items["file"].is_null().to_numpy()
        files, costs = np.flatnonzero(~is_url), _costs(items)[~is_url]
        shares = (np.cumsum(costs) - costs / 2) * self._workers // max(costs.sum(), 1)
        cuts = shares.searchsorted(np.arange(1, self._workers))
        rows = [part.tolist() for part in np.split(files, cuts)]
        caps = self._deal_urls(items["name"], np.flatnonzero(is_url), rows)
        return [
            Batch(take_rows(items, np.sort(numbers)), cap)
            for numbers, cap in zip(rows, caps, strict=True)
            if numbers
        ]

    def _deal_urls(
        self, names: pa.ChunkedArray, numbers: np.ndarray, rows: list[list[int]]
    ) -> list[dict[str, int]]:
        """Add URLs to `rows`. The batches that share a host share its cap, so it holds overall."""
        by_host = defaultdict(list)
        for number, url in zip(numbers.tolist(), names.take(numbers).to_pylist(), strict=True):
            by_host[host_of(url)].append(number)
        caps: list[dict[str, int]] = [{} for _ in rows]
        loads = sorted((len(batch), place) for place, batch in enumerate(rows))
        for host, urls in sorted(by_host.items(), key=lambda pair: -len(pair[1])):
            spread = min(self._per_host, math.ceil(len(urls) * len(rows) / len(numbers)))
            for turn, (_, place) in enumerate([heapq.heappop(loads) for _ in range(spread)]):
                rows[place] += urls[turn * len(urls) // spread : (turn + 1) * len(urls) // spread]
                caps[place][host] = (self._per_host + turn) // spread
                heapq.heappush(loads, (len(rows[place]), place))
        return caps


def _costs(items: pa.Table) -> np.ndarray:
    overheads = np.where(items["file"].is_null().to_numpy(), _URL_COST, OPENING_COST)
    return items["size"].to_numpy() + overheads
