"""How fast the loader feeds training, and how fast `aspect restore` works.

PATCHSPARK_DATA=/path/to/data python benchmarks/aspect_speed.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import torch
from PIL import Image

import patchspark
from patchspark import AspectNetwork, AspectTraining, EngineOptions, Subset
from patchspark.aspect.group import Group, torch_threads
from patchspark.aspect.rows import Rows, prepare_rows
from patchspark.aspect.training import Trainer, TrainingJob
from patchspark.corpus.table import select
from patchspark.engines.threads import ThreadsEngine
from patchspark.storage.location import Location

CORES = EngineOptions().cores
TIMED_STEPS = 2


def loader_and_training(rows: Rows, preset: str) -> tuple[float, float]:
    """Images a second: from a whole epoch of one loader thread, and of steps on every core."""
    schedule = AspectTraining(batch_size=16).schedule(preset)
    job = TrainingJob(
        AspectNetwork(preset=preset), schedule, 1, 0, rows, rows, rows.folder / "none"
    )
    trainer = Trainer(job, Group(0, 1, torch.device("cpu")), cores=1)
    with torch_threads(1):
        started = time.perf_counter()
        batches = list(trainer.shard.batches(trainer.network.training_batch, (0,), threads=1))
        loader = len(rows) / (time.perf_counter() - started)
    with torch_threads(CORES):
        trainer.step(batches[0])
        started = time.perf_counter()
        images = sum(len(trainer.step(batch)) for batch in islice(batches, TIMED_STEPS))
        return loader, images / (time.perf_counter() - started)


def restoring(photos: list[Path], size: tuple[int, int], folder: Path) -> tuple[float, float]:
    """Photos a second through the command line: once the model is loaded, and in all."""
    (folder / "in").mkdir(parents=True)
    for photo in photos:
        Image.open(photo).convert("RGB").resize(size).save(folder / "in" / photo.name, quality=90)
    command = ["aspect", "restore", folder / "in", "--output", folder / "out", "--json"]
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "patchspark", *command])
    whole = time.perf_counter() - started
    return len(photos) / json.loads(printed)["seconds"]["restore"], len(photos) / whole


def main() -> None:
    if "PATCHSPARK_DATA" not in os.environ:
        print("Skipped: PATCHSPARK_DATA does not name the folder of public test photos.")
        return
    photos = sorted(Path(os.environ["PATCHSPARK_DATA"], "bsds500").rglob("*.jpg"))[:200]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        patchspark.ingest(photos, corpus=work / "corpus", engine="threads")
        selection = select(work / "corpus", Subset())
        rows = prepare_rows(ThreadsEngine(CORES), selection, Location.of(work / "rows"), "Rows")
        for preset in ("dinov2", "ms-vgg", "resnet18"):
            loader, training = loader_and_training(rows, preset)
            print(f"{preset}: loader {loader:.0f} images/s, training {training:.1f} images/s")
        for count, size in ((200, (500, 500)), (16, (3500, 3500))):
            loaded, whole = restoring(photos[:count], size, work / str(count))
            print(f"restore {count} of {size}: {loaded:.1f} photos/s, {whole:.1f} with start-up")


if __name__ == "__main__":
    main()
