"""The job that `--estimate` predicts."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    value = float(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


@dataclass(frozen=True, kw_only=True)
class EstimateOptions(Options):
    """N and M in TS + TR + N * TM / M."""

    for_images: int | None = option(
        None,
        "predict for N images like the corpus's (default: those chosen)",
        metavar="N",
        parse=count,
        minimum=1,
    )
    for_cores: int | None = option(
        None,
        "predict for M cores like the engine's (default: those it has)",
        metavar="M",
        parse=count,
        minimum=1,
    )
