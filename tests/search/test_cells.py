import numpy as np
import pytest

from patchspark.core.search.kernels.cells import CELL, build_cells


def keys_of(kind, count):
    random = np.random.default_rng(count)
    if kind == "even":
        return random.integers(-32_000, 32_001, (count, 4))
    if kind == "ties":
        return random.integers(0, 2, (count, 4)) * (random.random((count, 1)) < 0.1)
    if kind == "rising":
        return np.linspace([-32_000, 0, 0, 0], [32_000, 5, 0, 9], count) ** 3 / 32_000**2
    # The first patches, which every sample includes, are unlike all the others.
    return np.where(np.arange(count)[:, None] < CELL, 32_000, random.integers(-3, 4, (count, 4)))


@pytest.mark.parametrize("count", [1, 63, 64, 65, 129, 2048, 2049, 50_001])
@pytest.mark.parametrize("kind", ["even", "ties", "rising", "misleading"])
def test_each_patch_is_in_one_cell_whose_box_fits_it(kind, count):
    positions = np.flatnonzero(np.arange(2 * count) % 50 < 47)[:count].astype(np.int32)
    keys = np.zeros((2 * count, 4), np.int16)
    keys[positions] = keys_of(kind, count)
    cells = build_cells(positions, keys.view(np.int32).T.copy())
    members = cells.members.reshape(-1, CELL)
    assert np.array_equal(np.sort(members[np.arange(CELL) < cells.sizes[:, None]]), positions)
    ends = np.stack([keys[members].min(axis=1), keys[members].max(axis=1)], axis=1)
    assert np.array_equal(cells.boxes, ends)
    assert len(members) <= 1.07 * count / CELL + 1


def test_cells_are_nearly_as_small_as_cubes():
    keys = keys_of("even", 4**4 * CELL).astype(np.int16)
    cells = build_cells(np.arange(len(keys), dtype=np.int32), keys.view(np.int32).T.copy())
    assert np.ptp(cells.boxes, axis=1).mean() < 1.1 * 64_000 / 4
