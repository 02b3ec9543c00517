"""`patchspark.open`: a corpus with the verbs as its methods."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import patchspark
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import Opened, select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.options.subset import Subset
from patchspark.storage.location import Location, PathLike

METHODS = (
    *("ingest", "info", "export", "remove", "compact", "repair", "collect", "dedup", "audit"),
    *("search", "search_patches", "fetch_patches", "reconstruct", "benchmark", "study"),
    *("upscale", "denoise", "train_aspect", "evaluate_aspect", "refresh_aspect"),
    *("estimate_search", "estimate_dedup", "estimate_audit", "estimate_study"),
    *("estimate_upscale", "estimate_denoise"),
)
_SHOWN_COLUMNS = ["image_id", "source", "format", "width", "height", "bytes", "metadata"]


class Corpus(Opened):
    """A corpus, or a plain folder of photos. Each verb that takes `corpus` is a method.

    A method sees the images as they are when it is called, and runs on this object's engine
    unless it is given another.
    """

    def __init__(self, location: Location, engine: EngineLike = None) -> None:
        super().__init__(location)
        self.engine = engine

    def __len__(self) -> int:
        return len(self._selection())

    def __repr__(self) -> str:
        return f"patchspark.open({str(self.location)!r})"

    @property
    def catalog(self) -> pa.Table:
        """A row for each image, in id order: all that is known of it but its bytes."""
        return self._selection().catalog.select(_SHOWN_COLUMNS)

    def pixels(self, image_id: str) -> np.ndarray:
        """One image, upright and in sRGB: uint8 or uint16, shape (height, width, 3).

        Give its `image_id` or its `source`, as any table of results has them.
        """
        selection, wanted = self._selection(), str(image_id)
        ids = selection.catalog["image_id"]
        if (number := pc.index(ids, wanted).as_py()) < 0:
            names = selection.names()
            named = names["image_id"].filter(pc.equal(names["name"], wanted))
            if len(named) != 1:
                raise InputError(
                    f"{wanted} is the id or name of {len(named)} images in {self.location}:"
                    " give an `image_id` of its catalog"
                )
            number = pc.index(ids, named[0]).as_py()
        return next(selection.partitions(1, np.array([number]))[0].read()).pixels()

    def _selection(self) -> Selection:
        return select(self, Subset())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in METHODS:
            raise AttributeError(f"a Corpus has no attribute {name!r}")
        function = getattr(patchspark, name)

        @wraps(function)
        def method(*inputs: Any, **keywords: Any) -> Any:
            return function(*inputs, corpus=self, **{"engine": self.engine} | keywords)

        signature = inspect.signature(function)
        others = [each for each in signature.parameters.values() if each.name != "corpus"]
        method.__signature__ = signature.replace(parameters=others)  # type: ignore[attr-defined]
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *METHODS]


def open(corpus: PathLike, *, engine: EngineLike = None) -> Corpus:
    """Open a corpus, or a plain folder of photos, to call the verbs on it.

    >>> photos = patchspark.open("corpus")
    >>> len(photos), photos.search("cat.jpg", k=2, patch_size=9, sample=4).patches().shape
    (6, (8, 9, 9, 3))
    """
    opened = Corpus(Location.of(corpus), engine)
    len(opened)  # What is neither a corpus nor a folder of photos is refused now.
    return opened
