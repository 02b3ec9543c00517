"""Fit the small network that tells common content from copies.

    python benchmarks/audit_common.py PHOTOS --work DIR

It makes pairs of pictures that share either a random drawing or a part of a photo, grows a region
in each as `audit` does, and writes `core/audit/common_weights.npz`. The shipped weights come from
every seventh photo of DUTS-TR (Wang et al., 2017). The drawings are not those of lookalikes.py.
"""

import argparse
import io
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from audit_cases import read
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy.optimize import minimize
from scipy.special import expit

from patchspark.core.audit import common
from patchspark.core.audit.candidates import Candidate
from patchspark.core.audit.growth import grown, seeded
from patchspark.core.keypoints.evidence import evidence
from patchspark.core.keypoints.geometry import apply, compose, inverse, stretch
from patchspark.core.keypoints.sampling import octaves_of

Random = np.random.Generator

FONTS = sorted(
    path
    for pattern in ("DejaVuSans*", "DejaVuSerif*", "STIXGeneral*", "cmr10*", "cmss10*", "cmb10*")
    for path in Path(matplotlib.get_data_path(), "fonts/ttf").glob(pattern)
    if "Display" not in path.name
)
LETTERS = list("eeettaaoinnsshrdlcumwfgypbvk0123456789.,      ")
HIDDEN, DECAY, NETWORKS = 24, 4e-4, 4

font = cache(ImageFont.truetype)


def ink(random: Random) -> tuple[int, ...]:
    kind = random.integers(4)
    grey = (255, 0, random.integers(256), 0)[kind]
    return tuple(random.integers(256, size=3).tolist()) if kind == 3 else (int(grey),) * 3


def unlike(colour: tuple[int, ...], random: Random) -> tuple[int, ...]:
    while abs(np.mean(other := ink(random)) - np.mean(colour)) < 60:
        pass
    return other


def drawing(random: Random, size: tuple[int, int], ground: tuple[int, ...] | None) -> Image.Image:
    """Random text and shapes, on a flat or graded ground or on transparency."""
    fine = int(random.choice([1, 2, 2]))
    width, height = size[0] * fine, size[1] * fine
    colour = (
        unlike(ground, random) if ground else (255,) * 3 if random.random() < 0.5 else ink(random)
    )
    image = Image.new("RGBA", (width, height), (*ground, 255) if ground else (*colour, 0))
    if ground and random.random() < 0.2:
        ramp = Image.linear_gradient("L").resize(image.size).point(lambda level: level // 2)
        image.paste((*ink(random), 255), mask=ramp)
    draw = ImageDraw.Draw(image)
    shapes = random.choice([0, 0, 3, 8, 25])
    for _ in range(shapes):
        points = random.uniform(0, (width, height), (random.integers(3, 9), 2))
        box = [*points[0], *(points[0] + random.uniform(5, 60, 2) * fine)]
        fill, line, kind = ink(random), int(random.integers(1, 5) * fine), random.integers(6)
        if kind == 0:
            draw.polygon(points.ravel().tolist(), fill)
        elif kind == 1:
            draw.line(points[points[:, 0].argsort()].ravel().tolist(), fill, line)
        elif kind == 2:
            draw.ellipse(box, fill if random.random() < 0.5 else None, ink(random), line)
        elif kind == 3:
            draw.rectangle(box, fill, ink(random), fine)
        else:
            draw.line(
                (0, box[1], width, box[1]) if kind == 4 else (box[0], 0, box[0], height), fill, fine
            )
    points = round(min(8 * 7 ** random.random() ** 1.5, size[1] * 0.8)) * fine
    face, capitals = font(random.choice(FONTS), points), random.random() < 0.35
    outline = round(points * random.uniform(0.03, 0.1)) * (random.random() < 0.25)
    shadow, edge = random.random() < 0.15, unlike(colour, random)
    for top in np.arange(0, height - points, points * random.choice([1.2, 1.4, 1.8, 3.5])):
        if not shapes or random.random() < 0.5:
            count = round(2 * width / points * random.choice([1, 1, 0.5, 0.15])) + 2
            text = "".join(random.choice(LETTERS, count))
            text, left = text.upper() if capitals else text, random.uniform(0, width / 8)
            if shadow:
                draw.text((left + fine, top + fine), text, edge, face)
            draw.text((left, top), text, colour, face, stroke_width=outline, stroke_fill=edge)
    return image.resize(size, Image.Resampling.LANCZOS)


def stamp(random: Random) -> Image.Image:
    size = int(random.integers(60, 300)), int(24 * 9 ** random.random())
    mark = drawing(random, size, ink(random) if random.random() < 0.3 else None)
    opacity = random.choice([1, random.uniform(0.3, 0.95)])
    mark.putalpha(mark.getchannel("A").point(lambda level: level * opacity))
    angle = random.uniform(-45, 45) * (random.random() < 0.15)
    return mark.rotate(angle, Image.Resampling.BICUBIC)


def sign(random: Random) -> Image.Image:
    """One or two large letters, most often outlined, or a flat emblem, on transparency."""
    side, colour = int(random.integers(22, 110)), ink(random)
    image, edge = Image.new("RGBA", (4 * side, 3 * side)), unlike(colour, random)
    draw = ImageDraw.Draw(image)
    if random.random() < 0.3:
        (draw.ellipse, draw.rectangle)[random.integers(2)]((0, 0, 3 * side, 3 * side), colour)
        draw.polygon((random.uniform(0.3, 2.7, 2 * random.integers(3, 8)) * side).tolist(), edge)
    else:
        text = "".join(random.choice(list("ABCDEGHKMNOPQRSUWXZaegs3568&"), random.integers(1, 3)))
        face = font(random.choice([path for path in FONTS if "Bol" in path.name]), 2 * side)
        outline = round(side * random.uniform(0.08, 0.25)) * (random.random() < 0.8)
        draw.text((side / 4, side / 4), text, colour, face, stroke_width=outline, stroke_fill=edge)
    return image.crop(image.getbbox()).reduce(2)


class Pairs:
    """Makes two pictures, the transform between them, and the mask of what they share."""

    def __init__(self, paths: list[Path], random: Random, signs: bool) -> None:
        """With `signs`, all the common content is of that kind."""
        self.paths, self.random, self.signs = paths, random, signs

    def photo(self) -> Image.Image:
        """Some are made soft, dark, pale or harsh, as scans and micrographs are."""
        image, kind = read(self.random.choice(self.paths)), self.random.integers(16)
        if kind == 0:
            return image.filter(ImageFilter.GaussianBlur(self.random.uniform(0.8, 2.5)))
        if kind in (1, 2):
            power = self.random.uniform(1.5, 3)
            dark = image.point(lambda level: 255 * (level / 255) ** power)
            return dark if kind == 1 else ImageOps.invert(dark)
        return image

    def put(self, piece: Image.Image, host: Image.Image, corner: np.ndarray | None = None):
        room = np.maximum(np.subtract(host.size, piece.size), 0) + 1
        corner = self.random.integers(room) if corner is None else corner
        host.paste(piece, tuple(corner.tolist()), piece if piece.mode == "RGBA" else None)
        return corner

    def shared(self, piece: Image.Image, first: Image.Image, second: Image.Image, same: bool):
        corner, mask = self.put(piece, first), Image.new("L", first.size)
        other = self.put(piece, second, corner if same else None)
        mask.paste(piece.convert("RGBA").getchannel("A"), tuple(corner.tolist()))
        return first, second, np.column_stack([np.eye(2), (other - corner)[::-1]]), mask

    def common(self):
        random, kind, paper = self.random, self.random.integers(10), ink(self.random)
        if self.signs:
            hosts = [self.photo(), self.photo()]
            for host in hosts * 12 if kind < 6 else ():  # Other letters crowd around it.
                self.put(sign(random), host)
            return self.shared(sign(random), *hosts, same=False)
        if kind < 5:
            first = self.photo()
            return self.shared(stamp(random), first, self.photo().resize(first.size), kind < 3)
        if kind < 8:  # A few words, or a template, on pages that differ elsewhere.
            size = int(random.integers(30, 360)), int(20 * 14 ** random.random())
            pages = [drawing(random, (380, 300), paper).convert("RGB") for _ in range(2)]
            pages[1] = Image.new("RGB", (380, 300), paper) if random.random() < 0.5 else pages[1]
            return self.shared(drawing(random, size, paper), *pages, kind < 7)
        template = drawing(random, (380, 300), paper).convert("RGB")
        first, second, size = template.copy(), template, tuple(random.integers(40, 260, 2).tolist())
        fillings = [
            self.photo().resize(size) if kind == 8 else drawing(random, size, None) for _ in "ab"
        ]
        self.put(fillings[1], second, self.put(fillings[0], first))
        return first, second, np.eye(2, 3), Image.new("L", first.size, 255)

    def copy(self):
        random, kind, source = self.random, self.random.integers(20), self.photo()
        if kind < 4:  # The same photo under stamps, or in two like pages.
            first, second, mark = source.copy(), source, stamp(random)
            corner = self.put(mark, first)
            if kind == 0:
                self.put(mark, second, corner)
            if kind > 1:
                return first, second, np.eye(2, 3), Image.new("L", first.size, 255)
            page = drawing(random, (440, 360), ink(random)).convert("RGB")
            piece = ImageOps.contain(first, (int(random.integers(130, 400)),) * 2)
            return self.shared(piece, page, page.copy(), same=True)
        if kind == 4:
            source = drawing(random, (380, 300), ink(random)).convert("RGB")
        side = 64 * 2 ** random.random() if kind == 4 else 24 * 7 ** random.random()
        size = np.minimum(side * random.uniform(0.9, 1.3, 2), source.size).astype(int)
        origin = random.integers(source.size - size + 1)
        piece = source.crop(np.r_[origin, origin + size].tolist())
        if random.random() < 0.4:
            piece = ImageEnhance.Contrast(piece).enhance(random.uniform(0.6, 1.4))
            piece = ImageEnhance.Brightness(piece).enhance(random.uniform(0.7, 1.4))
        if kind in (5, 6, 7):
            alpha = Image.new("L", piece.size)
            ImageDraw.Draw(alpha).ellipse((0, 0, *piece.size), 255)
            piece.putalpha(alpha.filter(ImageFilter.GaussianBlur(random.uniform(0, 3))))
        drawn = kind in (7, 8, 9)
        host = drawing(random, (380, 300), ink(random)).convert("RGB") if drawn else self.photo()
        host, _, matrix, mask = self.shared(piece, host, host.copy(), same=True)
        matrix[:, 2] = origin[::-1] - np.argwhere(np.asarray(mask)).min(axis=0)
        return host, source, matrix, mask

    def saved(self, image: Image.Image, quality: int, scale: float) -> np.ndarray:
        size = round(image.width * scale), round(image.height * scale)
        image, stream = image.resize(size, Image.Resampling.LANCZOS), io.BytesIO()
        if quality:
            image.save(stream, "JPEG", quality=quality)
        return np.asarray((Image.open(stream) if quality else image).convert("L"))

    def measured(self, is_common: bool) -> Iterator[np.ndarray]:
        """The measures of the regions that grow from up to two edges of what a new pair shares."""
        random = self.random
        *images, matrix, mask = self.common() if is_common else self.copy()
        qualities = random.choice([0, 0, 40, 60, 75, 85, 92], 2).tolist()
        scales = [2 ** (random.uniform(-1, 0.8) * (random.random() < 0.3)) for _ in images]
        if random.random() < 0.4:
            qualities, scales = qualities[:1] * 2, scales[:1] * 2
        lumas = list(map(self.saved, images, qualities, scales))
        grown_by = [
            stretch(i.size[::-1], luma.shape) for i, luma in zip(images, lumas, strict=True)
        ]
        edges = np.abs(common.slopes_of(np.asarray(images[0].convert("L"), np.float32)))
        points = np.argwhere((edges > 10) & (np.asarray(mask) > 40))
        first, second, boxes = *map(octaves_of, lumas), []
        whole = compose(grown_by[1], compose(matrix, inverse(grown_by[0])))
        for point in random.choice(points, 2) if len(points) else ():
            size = max(1, scales[1] / scales[0]) * random.choice([1, 1, 2])
            centre = apply(grown_by[1], apply(matrix, point))
            seed = seeded(Candidate(0, whole, centre, size, 1), first, second)
            if not (patch := seed and grown(seed)) or not (found := patch.comparison(common.SIDE)):
                continue
            is_new = not any(np.allclose(box, patch.box, atol=3) for box in boxes)
            if is_new and evidence(found.first, found.second) > 9:
                boxes.append(patch.box)
                yield common.measures(patch, found)


def fitted(measures: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The mean of a few networks, which errs less than one, written as one wide network."""
    networks = [one_network(measures, labels, seed) for seed in range(NETWORKS)]
    joined = {name: np.hstack([each[name] for each in networks]) for name in networks[0]}
    return joined | {"outer": joined["outer"] / NETWORKS, "outer_bias": joined["outer_bias"].mean()}


def one_network(measures: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    mean, spread = measures.mean(axis=0), measures.std(axis=0)
    inputs = np.column_stack([(measures - mean) / spread, np.ones(len(labels))])

    def parts(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return flat[HIDDEN + 1 :].reshape(-1, HIDDEN), flat[:HIDDEN], flat[HIDDEN]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        inner, outer, bias = parts(flat)
        hidden = np.tanh(inputs @ inner)
        odds = hidden @ outer + bias
        error = (expit(odds) - labels) / len(labels)
        slopes = inputs.T @ (error[:, None] * outer * (1 - hidden**2))
        gradient = np.r_[error @ hidden, error.sum(), slopes.ravel()] + 2 * DECAY * flat
        return (np.logaddexp(0, odds) - labels * odds).mean() + DECAY * flat @ flat, gradient

    start = np.random.default_rng(seed).normal(0, 0.1, (inputs.shape[1] + 1) * HIDDEN + 1)
    inner, outer, bias = parts(
        minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 400}).x
    )
    scaled = inner[:-1] / spread[:, None]
    return {
        "inner": scaled,
        "inner_bias": inner[-1] - mean @ scaled,
        "outer": outer,
        "outer_bias": bias,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--work", type=Path, required=True, help="keeps the measures")
    parser.add_argument("--thousands", type=int, default=6, help="of pairs; the sixth has signs")
    arguments = parser.parse_args()
    paths, rows = sorted(arguments.photos.glob("*.jpg"))[::7], []
    arguments.work.mkdir(parents=True, exist_ok=True)
    for seed in range(arguments.thousands):
        if not (file := arguments.work / f"measures-{seed}.npy").exists():
            pairs = Pairs(paths, np.random.default_rng(seed), signs=seed % 6 == 5)
            np.save(
                file, [[*row, n % 2] for n in range(1000) for row in pairs.measured(n % 2 == 1)]
            )
        rows.append(np.load(file))
    # Two regions of one pair are alike, so the held-out ones are the end of each thousand.
    cuts = [np.split(part, [len(part) * 9 // 10]) for part in rows]
    table = np.concatenate([part for side in zip(*cuts, strict=True) for part in side])
    held = sum(len(end) for _, end in cuts)
    weights = fitted(table[:-held, :-1], table[:-held, -1])
    wrong = (common.odds(table[-held:, :-1], weights) > 0) != table[-held:, -1]
    print(f"{len(table):,} regions. Of {held:,} held out, {wrong.mean():.1%} are misjudged.")
    np.savez(
        Path(common.__file__).with_name(common.WEIGHTS_FILE), **fitted(table[:, :-1], table[:, -1])
    )


if __name__ == "__main__":
    main()
