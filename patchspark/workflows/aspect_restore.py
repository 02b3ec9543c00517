"""Gives squashed photos their shape back."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.restoration import (
    AspectRestoration,
    RestoredShape,
    decide_all,
    look_at,
    restore_shape,
)
from patchspark.engines.start import EngineLike, local_cores
from patchspark.engines.threads import ThreadsEngine
from patchspark.errors import InputError
from patchspark.imaging.inputs import (
    Failures,
    ImagesLike,
    InputImage,
    input_files,
    list_inputs,
    output_names,
)
from patchspark.options.aspect import AspectPrior
from patchspark.progress import Advance, track
from patchspark.reports.aspect_restore import restoration_report
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import REPORT_FILE, RUN_FILE, claim_output

Done = TypeVar("Done")


def restore_aspect(
    images: ImagesLike,
    *,
    output: PathLike | None = None,
    model: PathLike | None = None,
    together: bool = False,
    overwrite: bool = False,
    options: AspectPrior = AspectPrior(),
    engine: EngineLike = None,
) -> AspectRestoration:
    """Stretch back each image that is more probably squashed than sound.

    `images` are files, folders, arrays or PIL images. With `output`, files keep their format and
    metadata; without it, each result holds its `pixels`. `model` is a folder that `train_aspect`
    wrote. `together` says that images of one size are frames of one source, and share a decision.
    No corpus is involved, so the work runs in this process; `engine` only sets its cores.

    >>> [photo] = patchspark.restore_aspect("cat.jpg").images
    >>> photo.changed
    False
    """
    started = time.perf_counter()
    inputs = list_inputs(images)
    folder = claim_output(output, overwrite, input_files(inputs))
    names = {
        image: name
        if isinstance(image.origin, Location) and name not in (RUN_FILE, REPORT_FILE)
        else f"{name}.png"
        for image, name in zip(inputs, output_names(inputs), strict=True)
    }
    targets = {image: folder.file(name) for image, name in names.items()} if folder else {}
    loaded = Model.load(model)
    loaded.prepare()

    ready, failures = time.perf_counter(), Failures()
    each = partial(_each, ThreadsEngine(local_cores(engine)), failures)
    with torch_threads(1):
        looks = each("Looking", partial(look_at, loaded), inputs)
    decided = decide_all(list(looks.values()), options.ratios, together)
    decisions = dict(zip(looks, decided, strict=True))

    def restore(image: InputImage) -> RestoredShape:
        result = restore_shape(image, looks[image], decisions[image], targets.get(image))
        return replace(result, file=str(folder.folder / names[image])) if folder else result

    results = each("Restoring", restore, list(looks))
    finished = time.perf_counter()
    seconds = {"setup": ready - started, "restore": finished - ready, "total": finished - started}
    restored = sum(result.changed for result in results.values())
    summary = {
        "images": [result.summary for result in results.values()],
        "restored": restored,
        "unchanged": len(results) - restored,
        **failures.summary,
        "seconds": seconds,
    }
    previews = [(result, looks[image].preview) for image, result in results.items()]
    page = partial(restoration_report, summary, previews)
    if folder:
        folder.add_report(summary, page)
        folder.finish("aspect restore", {"summary": summary})
    return AspectRestoration(summary, list(results.values()), seconds, page=page)


def _each(
    threads: ThreadsEngine,
    failures: Failures,
    label: str,
    work: Callable[[InputImage], Done],
    inputs: Sequence[InputImage],
) -> dict[InputImage, Done]:
    """What `work` gives for each input that it does not refuse."""

    def attempt(image: InputImage, advance: Advance) -> Done | InputError:
        try:
            return work(image)
        except InputError as error:
            return InputError(*error.args)  # Without the frames, which hold its pixels.
        finally:
            advance(1)

    with track(label, len(inputs), "photos") as advance:
        outcomes = dict(zip(inputs, threads.map(attempt, inputs, advance), strict=True))

    def outcome_of(image: InputImage) -> Done:
        if isinstance(outcome := outcomes[image], InputError):
            raise outcome
        return outcome

    return dict(failures.readable(inputs, outcome_of))
