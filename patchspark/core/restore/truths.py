"""The originals against which `--truth` scores a restoration."""

import posixpath
from collections import defaultdict

from patchspark.errors import InputError
from patchspark.imaging.inputs import InputImage, input_files


def matching_truths(
    inputs: list[InputImage], wanted: list[InputImage], truths: list[InputImage]
) -> list[InputImage]:
    """The truth of each `wanted` input.

    Files are paired by name, whatever their extensions; arrays or a lone image, by position.
    """
    named_files = input_files(inputs) and input_files(truths)
    if len(inputs) == len(truths) and (len(inputs) == 1 or not named_files):
        by_position = dict(zip(inputs, truths, strict=True))
        return [by_position[image] for image in wanted]
    by_stem = defaultdict(list)
    for truth in truths:
        by_stem[posixpath.splitext(truth.relative)[0]].append(truth)
    matched = []
    for image in wanted:
        named = by_stem[posixpath.splitext(image.relative)[0]]
        found = [truth for truth in named if truth.relative == image.relative] or named
        if len(found) != 1:
            raise InputError(
                f"--truth has {len(found)} images named like {image.relative}: it needs exactly one"
            )
        matched += found
    return matched


def check_truth(truth: InputImage, height: int, width: int, factor: int) -> None:
    """A truth may have the few spare rows and columns that shrinking by `factor` dropped."""
    true_height, true_width = truth.picture().colour.shape[:2]
    if not (0 <= true_height - height < factor and 0 <= true_width - width < factor):
        raise InputError(
            f"the truth {truth.label} is {true_width}x{true_height},"
            f" but the result will be {width}x{height}: give a truth of that size"
        )
