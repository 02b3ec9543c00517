"""Enlarging one tile: the prior makes a draft, and the built-in network corrects it."""

from typing import cast

import numpy as np

from patchspark.core.restore.cascade import Cascade, Upscaler
from patchspark.core.restore.chroma import enlarge_chroma
from patchspark.core.restore.compression import Compression
from patchspark.core.restore.planes import Floats, from_ycc, to_ycc
from patchspark.core.restore.polish import polished
from patchspark.core.restore.prior import builtin_prior
from patchspark.core.restore.resampling import Small, bicubic

_AS_GOOD_AS_CLEAN = 98  # a JPEG quality
# The odds from which a clean picture counts as of the kind that a prior learnt. At factor 4 the
# kinds are hardest to tell apart, and that one is by far the commonest.
_FILTERED = {2: 0.7, 3: 0.7, 4: 0.25}
# The other kinds are easily confused, and need opposite corrections. As their odds rise over this
# range, so does the share of the result that is left to bicubic interpolation.
_HARSH = (0.3, 0.8), (0, 0.5)
# The same by JPEG quality: the blocks may be all that shows a texture.
_CRUSHED = (10, 45), (0.3, 0)


def enlarged(
    model: Upscaler, compression: Compression | None, odds: Floats, tile: Floats
) -> Floats:
    """`odds` are the probabilities of each kind of reduction, and `tile` is RGB or grey."""
    small, (smooth, crisp, *_) = to_ycc(tile), odds
    drafted, factor = draft(model, compression, small), model.clean.factor
    if not compression and smooth + crisp >= _FILTERED[factor]:
        return from_ycc(drafted)
    plain = bicubic(small, factor)
    detail = polished(with_chroma(small), with_chroma(drafted - plain), compression, odds)
    quality = compression.quality if compression else 100
    caution = max(np.interp(1 - smooth - crisp, *_HARSH), np.interp(quality, *_CRUSHED))
    return from_ycc(plain + np.float32(1 - caution) * detail[..., : tile.shape[2]])


def draft(model: Upscaler, compression: Compression | None, small: Floats) -> Floats:
    """Enlarge luma with a cascade, and let any chroma follow it."""
    cascade, quantiser = model.clean, None
    if compression and compression.quality < _AS_GOOD_AS_CLEAN:
        owner = model if model.compressed else cast(Upscaler, builtin_prior(cascade.factor).model)
        cascade, quantiser = cast(Cascade, owner.compressed), compression.luma
    brightness = cascade.enlarge(Small(np.ascontiguousarray(small[..., 0]), quantiser))
    if small.shape[2] == 1:
        return brightness[..., None]
    return np.dstack([brightness, enlarge_chroma(small[..., 1:], brightness, compression)])


def with_chroma(planes: Floats) -> Floats:
    """Grey gets two planes of zeros."""
    return np.pad(planes, ((0, 0), (0, 0), (0, 3 - planes.shape[2])))
