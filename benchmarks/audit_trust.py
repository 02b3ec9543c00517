"""Measure `audit` on turned pieces, look-alikes, logos and clones, and a corpus against itself.

    python benchmarks/audit_trust.py --work DIR
    python benchmarks/audit_trust.py --work DIR --parts itself --photos FOLDER

PATCHSPARK_DATA names the folder that holds bsds500 and imagenet1000. Nothing in `audit` was chosen
on the photos that are taken from there. The cases are made afresh in a folder below DIR.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from audit import audit_claims
from audit_cases import Case, cloned_cases, logo_cases, lookalike_cases, read, turned_cases
from audit_peers import Claim
from threadpoolctl import threadpool_limits

import patchspark


def report(
    title: str, cases: Sequence[Case], claims: Sequence[Claim], group: Callable[[Case], object]
) -> None:
    pairs, traced = {(claim.query, claim.source) for claim in claims}, defaultdict(list)
    for case in cases:
        traced[group(case)].append((case.query, case.source) in pairs)
    false = sorted(pairs - {(case.query, case.source) for case in cases})
    print(f"{title}. False pairs: {len(false)}", *false[:10])
    for name, found in sorted(traced.items()):
        print(f"  {name}: {sum(found)} of {len(found)}", flush=True)


def turned(data: Path, work: Path) -> None:
    sources, hosts = (
        sorted(data.glob(f"{name}/*.[jJ]*")) for name in ("imagenet1000", "bsds500/val")
    )
    cases = turned_cases(hosts, sources, 60, work / "turned", 0)
    claims = audit_claims(work / "turned", data / "imagenet1000")
    report("Turned pieces in 60 photos", cases, claims, lambda case: (case.size, case.edit))


def lookalikes(data: Path, work: Path) -> None:
    cases = lookalike_cases(sorted(data.glob("bsds500/train/*.jpg")), 63, work, 0)
    claims = audit_claims([work / "clean", work / "copies"], work / "sources")
    report("63 look-alikes and 63 copies", cases, claims, lambda case: case.edit.split()[-1])


def logos(data: Path, work: Path) -> None:
    cases = logo_cases(sorted(data.glob("bsds500/train/*.jpg")), 8, work / "logos", 0)
    folder, sources = work / "logos" / "queries", work / "logos" / "sources"
    report("Logos on transparency", cases, audit_claims(folder, sources), lambda case: case.edit)
    for path in sorted(folder.iterdir()):
        read(path).save(path)
    report("Logos on white", cases, audit_claims(folder, sources), lambda case: case.edit)


def clones(data: Path, work: Path) -> None:
    photos = sorted(data.glob("bsds500/val/*.jpg"))
    cases = cloned_cases(photos[:50], work / "clones", 0)
    claims = audit_claims([work / "clones", *photos[50:]], None, clones=True)
    report(
        "Clones, and 50 clean photos", cases, claims, lambda c: "turned" if c.angle else "upright"
    )


def itself(photos: Path, work: Path, counts: Sequence[int]) -> None:
    paths = sorted(photos.glob("**/*.jpg"))
    for count in (4, *counts):  # The first run loads the kernels.
        corpus = work / f"corpus-{count}"
        patchspark.ingest(paths[:: len(paths) // count][:count], corpus=corpus)
        started = time.process_time()
        result = patchspark.audit(corpus, corpus=corpus, workers=1)
        seconds = time.process_time() - started
        print(
            f"{count:,} photos: {seconds:.1f} core-seconds, {len(result.pairs):,} pairs", flush=True
        )


def main() -> None:
    parts = {part.__name__: part for part in (turned, lookalikes, logos, clones)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=[*parts, "itself"], default=list(parts))
    parser.add_argument("--photos", type=Path, help="for `itself`: a large folder of JPEG photos")
    parser.add_argument("--counts", type=int, nargs="+", default=[150, 1500])
    arguments = parser.parse_args()
    if "PATCHSPARK_DATA" not in os.environ:
        sys.exit("Skipped: PATCHSPARK_DATA does not name the folder of public test photos.")
    arguments.work.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(dir=arguments.work))
    with threadpool_limits(1):
        for name in arguments.parts:
            if name == "itself":
                itself(arguments.photos, work, arguments.counts)
            else:
                parts[name](Path(os.environ["PATCHSPARK_DATA"]), work)


if __name__ == "__main__":
    main()
