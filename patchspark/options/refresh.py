"""When `aspect refresh` retrains."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


@dataclass(frozen=True, kw_only=True)
class RefreshOptions(Options):
    """How much must be new."""

    min_new: int = option(
        1000, "retrain once N images are new since the last attempt", metavar="N", minimum=1
    )
