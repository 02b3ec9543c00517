"""Measure `audit` beside a perceptual hash and SIFT with RANSAC, on cases whose truth is known.

    python benchmarks/audit.py --work DIR
    python benchmarks/audit.py --work DIR --set calibration --methods audit

PATCHSPARK_DATA names the folder that holds bsds500, imagenet1000 and voc100. The two sets share no
photo; nothing in `audit` was chosen on the test set. The corpus, the cases and each
method's claims are kept in the work folder, and what is already there is not made again.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from audit_cases import EDITS, SIZES, WHOLE, Case, make_cases
from audit_peers import Claim, hash_claims, sift_claims
from threadpoolctl import threadpool_limits

import patchspark

SETS = {  # The corpus, and the photos that serve as clean queries and as hosts.
    "test": (["imagenet1000/*"], "bsds500/val/*.jpg"),
    "calibration": (["bsds500/train/*.jpg", "voc100/**/*.jpg"], "bsds500/test/*.jpg"),
}
CLEAN_QUERIES = 100
FALSE_FINDINGS = 1
"""A peer gets the lowest threshold that leaves it this many on the clean queries."""


class Bench:
    def __init__(self, data: Path, work: Path, name: str, hosts: int) -> None:
        patterns, clean = SETS[name]
        self.work, self.corpus = work / name, work / name / "corpus"
        self.sources = sorted(path for pattern in patterns for path in data.glob(pattern))
        self.clean = sorted(data.glob(clean))[:CLEAN_QUERIES]
        if not self.corpus.exists():
            patchspark.ingest(self.sources, corpus=self.corpus, engine="threads")
        folder = self.work / "queries"
        cases = self._kept(
            "cases",
            lambda: list(map(asdict, make_cases(self.clean, self.sources, hosts, folder, 0))),
        )
        self.cases = [Case(**case) for case in cases]
        self.queries = [*sorted(folder.iterdir()), *self.clean]

    def _kept(self, name: str, make: Callable[[], object]):
        file = self.work / f"{name}.json"
        if not file.exists():
            file.write_text(json.dumps(make()))
        return json.loads(file.read_text())

    def run(self, method: str) -> tuple[list[Claim], float]:
        """The method's claims, and the seconds of one core that they took."""
        claims_of = {"audit": self._audit, "sift": sift_claims, "hash": hash_claims}[method]

        def measure() -> tuple[list[Claim], float]:
            if method == "audit":  # Its kernels are compiled once for each machine.
                audit_claims(self.queries[:2], self.corpus, images=2, clones=True)
            with threadpool_limits(1):
                started = time.process_time()
                return list(claims_of(self.queries, self.sources)), time.process_time() - started

        claims, seconds = self._kept(method, measure)
        return [Claim(*claim) for claim in claims], seconds

    def _audit(self, queries: Sequence[Path], sources: Sequence[Path]) -> Iterable[Claim]:
        return audit_claims(queries, self.corpus)


def audit_claims(queries: object, corpus: Path | None, **options: object) -> list[Claim]:
    rows = patchspark.audit(queries, corpus=corpus, workers=1, **options).findings.to_pylist()
    return [
        Claim(
            Path(row["query_image"]).name,
            Path(row["source"]).name,
            (row["top"], row["left"], row["bottom"], row["right"]),
            row["score"],
        )
        for row in rows
    ]


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Intersection over union."""
    boxes = np.reshape([first, second], (2, 2, 2))
    shared = (boxes[:, 1].min(axis=0) - boxes[:, 0].max(axis=0)).clip(0).prod()
    return float(shared / ((boxes[:, 1] - boxes[:, 0]).prod(axis=1).sum() - shared))


def figures(bench: Bench, method: str) -> dict[str, str]:
    claims, seconds = bench.run(method)
    clean = {path.name for path in bench.clean}
    false = sorted((claim.strength for claim in claims if claim.query in clean), reverse=True)
    bar = false[FALSE_FINDINGS] if method != "audit" and len(false) > FALSE_FINDINGS else 0
    claims = [claim for claim in claims if claim.strength > bar]
    overlaps = {}
    for case in bench.cases:
        boxes = [c.box for c in claims if (c.query, c.source) == (case.query, case.source)]
        if boxes:
            overlaps[id(case)] = max(overlap(box, case.box) for box in boxes)

    def traced(cases: Iterable[Case]) -> str:
        found = [id(case) in overlaps for case in cases]
        return f"{sum(found)}/{len(found)} ({np.mean(found):.1%})"

    large = [case for case in bench.cases if case.size >= 64]
    fits = [overlaps[id(case)] for case in large if id(case) in overlaps]
    truth = {(case.query, case.source) for case in bench.cases}
    wrong = [claim.query in clean for claim in claims if (claim.query, claim.source) not in truth]
    return {
        "64 pixels and up": traced(large),
        "Their median box overlap": f"{np.median(fits):.2f}" if fits else "none",
        **{f"64 and up, {e}": traced(c for c in large if c.edit == e) for e in EDITS},
        **{f"{s} pixels, any edit": traced(c for c in bench.cases if c.size == s) for s in SIZES},
        **{f"Whole {kind}": traced(c for c in bench.cases if c.edit == kind) for kind in WHOLE},
        f"False findings, {len(clean)} clean queries": str(sum(wrong)),
        "Other sources named in edited queries": str(len(wrong) - sum(wrong)),
        "Threshold": f"above {bar:g}" if bar else "default",
        f"Core-seconds, {len(bench.queries)} queries": f"{seconds:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--set", choices=SETS, default="test")
    parser.add_argument("--hosts", type=int, default=120, help="queries with pasted regions")
    parser.add_argument("--methods", nargs="+", default=["audit", "sift", "hash"])
    arguments = parser.parse_args()
    if "PATCHSPARK_DATA" not in os.environ:
        sys.exit("Skipped: PATCHSPARK_DATA does not name the folder of public test photos.")
    data = Path(os.environ["PATCHSPARK_DATA"])
    bench = Bench(data, arguments.work, arguments.set, arguments.hosts)
    columns = [figures(bench, method) for method in arguments.methods]
    print("| |", " | ".join(arguments.methods), "|\n|" + " --- |" * (len(columns) + 1))
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    main()
