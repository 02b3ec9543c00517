"""Learn the priors that `upscale` and `denoise` ship.

    python benchmarks/train_priors.py BSDS500/train DUTS-TR-Image --work DIR

Up to 200 photos are taken from each folder, evenly by name.
"""

import argparse
from pathlib import Path

import numpy as np

import patchspark
from patchspark.core.restore import prior as prior_module
from patchspark.core.restore.prior import Prior, builtin_name

PHOTOS_PER_FOLDER = 200
SIZES = {
    2: {"stages": 5, "anchors": 512, "jpeg_stages": 3, "jpeg_anchors": 256},
    3: {"stages": 4, "anchors": 512, "jpeg_stages": 3, "jpeg_anchors": 256},
    4: {"stages": 4, "anchors": 512, "jpeg_stages": 3, "jpeg_anchors": 256},
}
FOLDER = Path(prior_module.__file__).parent / "builtin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--factors", type=int, nargs="+", default=[0, 2, 3, 4], help="0 denoises")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    corpus = arguments.work / "builtin-corpus"
    if not corpus.exists():
        folders = [sorted(folder.glob("*.jpg")) for folder in arguments.photos]
        spread = [files[:: max(1, len(files) // PHOTOS_PER_FOLDER)] for files in folders]
        patchspark.ingest([f for files in spread for f in files[:PHOTOS_PER_FOLDER]], corpus=corpus)
    # So small an input needs neither restoring nor comparing with an earlier built-in prior.
    blank, common = np.zeros((8, 8), np.uint8), {"corpus": corpus, "workers": arguments.workers}
    for factor in arguments.factors:
        if factor:
            prior = patchspark.upscale(blank, factor=factor, **SIZES[factor], **common).prior
        else:
            prior = patchspark.denoise(blank, components=64, **common).prior
        origin = {**prior.origin, "corpus": "built-in", "builtin": True}
        Prior(prior.model, origin).save(FOLDER / builtin_name(factor or None))


if __name__ == "__main__":
    main()
