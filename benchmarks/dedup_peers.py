"""The usual ways to find copies. Each gives the distance between every two pictures of a folder.

python benchmarks/dedup_peers.py NAME FOLDER DISTANCES.npy
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image


def hamming(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (2 * bits.astype(np.float32) - 1 for bits in (first, second))
    return (first.shape[1] - first @ second.T) / 2


def phash(files: list[Path]) -> np.ndarray:
    import imagehash

    bits = np.array([imagehash.phash(Image.open(file)).hash.ravel() for file in files])
    return hamming(bits, bits)


def pdq(files: list[Path]) -> np.ndarray:
    """With its hashes of all eight quarter turns and flips."""
    import pdqhash

    pictures = (np.asarray(Image.open(file).convert("RGB")) for file in files)
    bits = np.array([pdqhash.compute_dihedral(picture)[0] for picture in pictures])
    distances = np.min([hamming(bits[:, 0], bits[:, turn]) for turn in range(8)], axis=0)
    return np.minimum(distances, distances.T)


def dinov2(files: list[Path]) -> np.ndarray:
    """The small model's class token, on the whole picture at 224x224."""
    import timm
    import torch

    name = "vit_small_patch14_dinov2.lvd142m"
    model = timm.create_model(name, pretrained=True, img_size=224).eval()
    mean, spread = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    vectors = []
    with torch.inference_mode():
        for start in range(0, len(files), 8):
            batch = [Image.open(f).convert("RGB").resize((224, 224)) for f in files[start:][:8]]
            pixels = (torch.from_numpy(np.stack(batch)) / 255 - mean) / spread
            vectors.append(torch.nn.functional.normalize(model(pixels.permute(0, 3, 1, 2))))
    return 1 - (torch.cat(vectors) @ torch.cat(vectors).T).numpy()


PEERS = {"pHash": phash, "PDQ": pdq, "DINOv2": dinov2}

if __name__ == "__main__":
    name, folder, target = sys.argv[1:]
    np.save(target, PEERS[name](sorted(Path(folder).iterdir())))
