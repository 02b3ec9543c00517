"""The table of findings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from patchspark.core.audit.regions import Region
from patchspark.corpus.selection import Selection

FINDINGS_FILE = "findings.parquet"

_SIDES = ("top", "left", "bottom", "right")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("query_image", "image_id", "source")),
        *((prefix + side, pa.int32()) for prefix in ("", "source_") for side in _SIDES),
        ("scale", pa.float64()),
        ("flipped", pa.bool_()),
        ("score", pa.float64()),
        ("identical", pa.bool_()),
    ]
)


def strongest_first(regions: Sequence[Region]) -> list[Region]:
    return sorted(regions, key=lambda region: (-region.score, region.query, region.source))


def findings_table(
    regions: Sequence[Region], labels: Sequence[str], selection: Selection
) -> pa.Table:
    def row(region: Region) -> dict[str, Any]:
        names = (selection.catalog[name][region.source].as_py() for name in ("image_id", "source"))
        sides = np.rint([region.box, region.source_box]).astype(int).ravel().tolist()
        measures = region.scale, region.flipped, region.score, region.identical
        values = labels[region.query], *names, *sides, *measures
        return dict(zip(_SCHEMA.names, values, strict=True))

    return pa.Table.from_pylist([row(region) for region in regions], _SCHEMA)
