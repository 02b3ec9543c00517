"""What a verb provides."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.errors import InputError
from patchspark.options.estimate import EstimateOptions
from patchspark.progress import duration

if TYPE_CHECKING:
    from patchspark.scan.estimate import Estimate


@dataclass(frozen=True)
class Reply:
    summary: Mapping[str, Any]
    """Printed under `--json`."""
    text: str
    """Printed otherwise."""
    status: int = 0


@dataclass(frozen=True)
class Verb:
    name: str
    summary: str
    example: str
    configure: Callable[[Parser], None]
    run: Callable[..., Reply]
    """Takes the parser's keywords, and calls `patchspark.NAME`, which loads only then."""

    def parser(self) -> Parser:
        parser = Parser(self.name, self.summary, self.example)
        self.configure(parser)
        parser.add_common()
        return parser


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def estimating(run: Callable[..., Reply], function: str) -> Callable[..., Reply]:
    """A verb's `run`, which under `--estimate` calls `patchspark.FUNCTION` instead."""

    def run_or_estimate(target: EstimateOptions, estimate: bool = False, **keywords: Any) -> Reply:
        if not estimate:
            if target != EstimateOptions():
                raise InputError("--for-images and --for-cores are for estimates: add --estimate")
            return run(**keywords)
        if "since" in keywords:
            raise InputError("--estimate predicts a full run: drop --since, and give --for-images")
        predict = getattr(patchspark, function)
        taken = inspect.signature(inspect.unwrap(predict)).parameters
        inputs = [keywords.pop("inputs")] if "inputs" in keywords else []
        wanted = {name: value for name, value in keywords.items() if name in taken}
        return estimate_reply(predict(*inputs, target=target, **wanted))

    return run_or_estimate


def estimate_reply(estimate: "Estimate") -> Reply:
    text = (
        f"About {duration(estimate.wall_seconds)} for {estimate.images:,} images on"
        f" {counted(estimate.cores, 'core')}: {estimate.core_hours:,.3f} core-hours.\n"
        f"From {estimate.sampled_images:,} images: setup {duration(estimate.setup_seconds)},"
        f" reduce {duration(estimate.reduce_seconds)},"
        f" map {estimate.map_seconds_per_image:.3g} s an image."
    )
    return Reply(estimate.summary, text)
