"""Gives squashed photos their shape back."""

import time
from dataclasses import replace

from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.restoration import AspectRestoration, RestoredShape, restore_shape
from patchspark.engines.start import EngineLike, local_cores
from patchspark.engines.threads import ThreadsEngine
from patchspark.imaging.inputs import ImagesLike, input_files, list_inputs, output_names
from patchspark.options.aspect import AspectPrior
from patchspark.progress import Advance, track
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import RUN_FILE, claim_output


def restore_aspect(
    images: ImagesLike,
    *,
    output: PathLike | None = None,
    model: PathLike | None = None,
    overwrite: bool = False,
    options: AspectPrior = AspectPrior(),
    engine: EngineLike = None,
) -> AspectRestoration:
    """Predict each image's true ratio, and stretch those whose present shape is implausible.

    `images` are files, folders or arrays. With `output`, files keep their format and metadata;
    without it, each result holds its `pixels`. `model` is a folder that `train_aspect` wrote.
    No corpus is involved, so the work runs in this process; `engine` only sets its cores.
    """
    started = time.perf_counter()
    inputs = list_inputs(images)
    folder = claim_output(output, overwrite, input_files(inputs))
    names = [
        name if isinstance(image.origin, Location) and name != RUN_FILE else f"{name}.png"
        for image, name in zip(inputs, output_names(inputs), strict=True)
    ]
    targets = [folder.file(name) if folder else None for name in names]
    loaded = Model.load(model)
    loaded.prepare()

    def restore(number: int, advance: Advance) -> RestoredShape:
        result = restore_shape(loaded, inputs[number], options.ratios, targets[number])
        advance(1)
        return replace(result, file=str(folder.folder / names[number])) if folder else result

    ready = time.perf_counter()
    with torch_threads(1), track("Restoring", len(inputs), "photos") as advance:
        results = ThreadsEngine(local_cores(engine)).map(restore, range(len(inputs)), advance)
    finished = time.perf_counter()
    seconds = {"setup": ready - started, "restore": finished - ready, "total": finished - started}
    restoration = AspectRestoration(results, seconds)
    if folder:
        folder.finish("aspect restore", {"summary": restoration.summary})
    return restoration
