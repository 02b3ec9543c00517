"""Measures `dedup`: what it finds beside its peers, its speed, its growth and its memory.

    python benchmarks/dedup.py accuracy|speed|growth|memory PHOTOS WORK_FOLDER

Every run is a whole process on one core, and times are CPU times.
"""

import argparse
import os
import resource
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from dedup_cases import EDITS, write_collection
from dedup_peers import PEERS
from harness import Timing, photo_files, print_row, saved, timed
from PIL import Image
from scipy.spatial.distance import pdist, squareform

COLLECTION = 1400


def measured(arguments: Sequence[object], work: Path) -> tuple[float, Timing]:
    """A command's CPU time. It starts with no memory of the folders that earlier ones read."""
    shutil.rmtree(work / "cache", ignore_errors=True)
    kernels = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    settings = {"XDG_CACHE_HOME": work / "cache", "NUMBA_CACHE_DIR": kernels, "OMP_NUM_THREADS": 1}
    settings["HF_HOME"] = os.environ.get("HF_HOME", Path(kernels, "huggingface"))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timing = timed(arguments, os.environ | {name: str(value) for name, value in settings.items()})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, timing


def dedup(folder: Path, work: Path) -> tuple[float, Timing]:
    shutil.rmtree(work / "found", ignore_errors=True)  # It may hold checkpoints.
    words = ["--corpus", folder, "--output", work / "found", "--workers", 1]
    return measured(["-m", "patchspark", "dedup", *words, "--json"], work)


def peer(name: str, folder: Path, work: Path) -> tuple[float, np.ndarray]:
    """Its CPU time and distances, which are kept for the next run."""
    script, stem = Path(__file__).with_name("dedup_peers.py"), work / f"{folder.name}-{name}"
    distances, seconds = stem.with_suffix(".npy"), stem.with_suffix(".seconds")
    if not seconds.exists():
        seconds.write_text(str(measured([script, name, folder, distances], work)[0]))
    return float(seconds.read_text()), np.load(distances)


def collection(photos: Path, work: Path) -> Path:
    if not (folder := work / "collection").exists():
        write_collection(photo_files(photos), folder, COLLECTION)
    return folder


def with_twins_joined(families: np.ndarray, kinds: np.ndarray, files: list[Path]) -> np.ndarray:
    """A public set may hold one photo twice, and no method is wrong to pair those."""
    photos, joined = np.flatnonzero(kinds == "photo"), families.copy()
    tiny = [np.ravel(Image.open(files[n]).convert("L").resize((32, 32))) for n in photos]
    for first, second in np.argwhere(np.triu(squareform(pdist(tiny, "chebyshev")) < 8, 1)):
        joined[families == families[photos[second]]] = joined[photos[first]]
        print("Held twice:", files[photos[first]].name, files[photos[second]].name)
    return joined


def accuracy(photos: Path, work: Path, peers: Sequence[str]) -> None:
    folder = collection(photos, work)
    names = [file.stem for file in sorted(folder.iterdir())]
    families, kinds = np.array([name.split("~") for name in names]).T
    copies = np.flatnonzero(np.isin(kinds, list(EDITS)))
    originals = np.array([names.index(f"{family}~photo") for family in families[copies]])
    families = with_twins_joined(families, kinds, sorted(folder.iterdir()))
    seconds, groups = {"dedup": dedup(folder, work)[0]}, defaultdict(list)
    for row in pq.read_table(work / "found" / "groups.parquet").to_pylist():
        groups[row["group"]].append(names.index(Path(row["source"]).stem))
    group_of = {number: group for group, members in groups.items() for number in members}
    pairs = zip(copies.tolist(), originals.tolist(), strict=True)
    found = {"dedup": np.array([group_of.get(a, -1) == group_of.get(b) for a, b in pairs])}
    wrong = [
        [names[n] for n in group] for group in groups.values() if len(set(families[group])) > 1
    ]
    is_photo = (kinds == "photo") | np.isin(kinds, list(EDITS))
    for name in peers:
        seconds[name], distances = peer(name, folder, work)
        unrelated = families[:, None] < families
        # A peer gets the best threshold for these very pictures that lets one wrong pair through.
        for label, counted in (
            (name, unrelated),
            (f"{name}*", unrelated & is_photo & is_photo[:, None]),
        ):
            found[label] = distances[copies, originals] < np.partition(distances[counted], 1)[1]
    print_row("Edit", *found, header=True)
    for edit in EDITS:
        print_row(edit, *(hits[kinds[copies] == edit].sum() for hits in found.values()))
    print_row(f"All {len(copies)}", *(f"{hits.mean():.1%}" for hits in found.values()))
    print("* with no look-alikes. Wrong groups of dedup:", wrong)
    print("Kept:", dict(Counter(kinds[members[0]].item() for members in groups.values())))
    print("Pictures a core-second:", {name: round(len(names) / s) for name, s in seconds.items()})


def first_photos(photos: Path, work: Path, count: int) -> Path:
    if not (folder := work / f"photos-{count}").exists():
        folder.mkdir()
        for number, file in enumerate(photo_files(photos)[:count]):
            shutil.copyfile(file, folder / f"{number:06}.jpg")
    return folder


def speed(folder: Path, work: Path) -> None:
    count, (seconds, timing) = len(list(folder.iterdir())), dedup(folder, work)
    print(f"{count:,} pictures: {seconds:.1f} s, {count / seconds:.0f} a core-second,", end=" ")
    print(f"{timing.peak_megabytes:.0f} MB, {timing.summary['groups']:,} groups", flush=True)


def tiles(photos: Path) -> Iterator[Image.Image]:
    """Twelve small pictures from each photo."""
    for photo in map(Image.open, photo_files(photos)):
        width, height = photo.width // 4, photo.height // 3
        for row, col in np.ndindex(3, 4):
            yield photo.crop((col * width, row * height, (col + 1) * width, (row + 1) * height))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed", "growth", "memory"])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--images", type=int, default=1000, help="how many photos `speed` takes")
    asked = parser.parse_args()
    photos, work = asked.photos, asked.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    if asked.measure == "accuracy":
        accuracy(photos, work, asked.peers)
    elif asked.measure == "speed":
        speed(folder := first_photos(photos, work, asked.images), work)
        print(f"pHash: {peer('pHash', folder, work)[0]:.1f} s")
    elif asked.measure == "growth":
        for count in (1_000, 10_000):
            speed(first_photos(photos, work, count), work)
    else:
        speed(saved(work / "tiles", islice(tiles(photos), 100_000)), work)


if __name__ == "__main__":
    main()
