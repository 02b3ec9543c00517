"""Which images of a corpus take part."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


def seed_option() -> int:
    return option(0, "the seed of every random choice", metavar="N", minimum=0, maximum=2**63 - 1)


@dataclass(frozen=True, kw_only=True)
class Subset(Options):
    """A version of the corpus, filters on its names, and a seeded sample of what is left."""

    images: int | None = option(
        None, "use a random subset of N images, nested as N grows", metavar="N", minimum=1
    )
    include: tuple[str, ...] = option((), "only images with a name that matches", metavar="GLOB")
    exclude: tuple[str, ...] = option((), "no image with a name that matches", metavar="GLOB")
    seed: int = seed_option()
    corpus_version: int | None = option(
        None, "read this version of the corpus (default: the latest)", metavar="N", minimum=0
    )
