"""How fast the loader feeds training, and how fast `aspect restore` works.

PATCHSPARK_DATA=/path/to/data python benchmarks/aspect_speed.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image

import patchspark
from patchspark import AspectNetwork, AspectTraining, EngineOptions, Subset
from patchspark.core.aspect.group import RankGroup, torch_threads
from patchspark.core.aspect.networks.base import ViewBatch
from patchspark.core.aspect.rows import Rows, prepare_rows
from patchspark.core.aspect.training import Trainer, TrainingJob
from patchspark.corpus.table import select
from patchspark.engines.threads import ThreadsEngine
from patchspark.storage.location import Location

CORES = EngineOptions().cores


def loader_and_training(rows: Rows, preset: str) -> tuple[float, float]:
    """Images for each second of one core's time, which other work on the machine hardly affects."""
    schedule = AspectTraining(batch_size=16).schedule(preset)
    job = TrainingJob(
        AspectNetwork(preset=preset), schedule, 1, 0, rows, rows, rows.folder / "none"
    )
    trainer = Trainer(job, RankGroup(0, 1, torch.device("cpu")), cores=1)
    with torch_threads(1):
        started = time.process_time()
        batches = list(trainer.shard.batches(trainer.network.training_batch, (0,), threads=1))
        loader = len(rows) / (time.process_time() - started)
        trainer.step(ViewBatch(batches[0].pixels[:2], batches[0].targets[:2]))
        started = time.process_time()
        images = len(trainer.step(batches[0]))
        return loader, images / (time.process_time() - started)


def restoring(photos: list[Path], size: tuple[int, int], folder: Path) -> str:
    """The speed of the whole command, on every core."""
    (folder / "in").mkdir(parents=True)
    for photo in photos:
        Image.open(photo).convert("RGB").resize(size).save(folder / "in" / photo.name, quality=90)
    command = ["aspect", "restore", folder / "in", "--output", folder / "out", "--json"]
    started, used = time.perf_counter(), os.times()
    printed = subprocess.check_output([sys.executable, "-m", "patchspark", *command])
    whole = time.perf_counter() - started
    processor = sum(os.times()[2:4]) - sum(used[2:4])
    loaded = json.loads(printed)["seconds"]["restore"]
    return (
        f"{len(photos) / loaded:.1f} photos/s once loaded, {len(photos) / whole:.1f} in all;"
        f" {len(photos) / processor:.1f} for each second of one core, with start-up"
    )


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
        for preset in ("dinov2", "ms-vgg"):
            loader, training = loader_and_training(rows, preset)
            print(f"{preset}: loader {loader:.0f} images/s, training {training:.1f} images/s")
        for count, size in ((200, (500, 500)), (8, (3500, 3500))):
            print(f"restore {count} of {size}:", restoring(photos[:count], size, work / str(count)))


if __name__ == "__main__":
    main()
