"""The size of the priors that `upscale` and `denoise` learn."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option

FACTORS = (2, 3, 4)


@dataclass(frozen=True, kw_only=True)
class UpscaleOptions(Options):
    """How large an upscaling prior is. A saved prior keeps the size that it was learnt with."""

    stages: int = option(
        5, "rounds of refinement; each scans the corpus once", metavar="N", minimum=1, maximum=8
    )
    anchors: int = option(
        1024, "the most regressions in a stage", metavar="N", minimum=1, maximum=4096
    )
    # A JPEG's errors are less predictable, so its cascade gains less from being large.
    jpeg_stages: int = option(
        3, "the same for JPEG inputs; 0 uses the built-in ones", metavar="N", minimum=0, maximum=8
    )
    jpeg_anchors: int = option(
        512, "the most regressions in such a stage", metavar="N", minimum=1, maximum=4096
    )


@dataclass(frozen=True, kw_only=True)
class DenoiseOptions(Options):
    """How large a denoising prior is. A saved prior keeps the size that it was learnt with."""

    components: int = option(
        128, "the most Gaussians in the prior", metavar="N", minimum=1, maximum=512
    )
