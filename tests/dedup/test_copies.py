"""What is a copy, and which one is kept."""

import io

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from scipy.ndimage import map_coordinates

import patchspark
from tests.dedup.cases import demo, found_among, groups_of, lettered, made_up, pasted, write


def compressed(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def captioned(image, text):
    return lettered(ImageOps.expand(image, (0, 50, 0, 0), "white"), text, (10, 10), "black")


def in_a_window(image):
    window = Image.new("RGB", (520, 400), "#eeeeee")
    ImageDraw.Draw(window).rectangle((0, 0, 520, 40), "#334477")
    return pasted(lettered(window, "File  Edit  View", (10, 10), size=16), image, (120, 90))


def page(total):
    image = Image.new("RGB", (420, 520), "white")
    words = np.random.default_rng(0).choice(
        ["invoice", "due", "paid", "item", "net", "tax"], (20, 9)
    )
    for line, text in enumerate(words):
        image = lettered(image, " ".join(text), (20, 60 + 22 * line), "black", 14)
    return lettered(image, f"Total {total}", (280, 20), "black", 14)


def chart(seed):
    image = Image.new("RGB", (400, 300), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((40, 20, 380, 260), outline="black")
    for step in range(6):
        draw.text((10, 250 - 45 * step), f"{step / 5:.1f}", "black")
        draw.text((40 + 60 * step, 270), str(2000 + step), "black")
    heights = 140 + np.random.default_rng(seed).normal(0, 5, 30).cumsum()
    draw.line(list(zip(np.linspace(50, 370, 30), heights, strict=True)), "blue", 2)
    return image


def plain(ground, ink, box):
    """One soft, curved edge, as where a plate or a hill enters a photo."""
    image = Image.new("RGB", (640, 480), ground)
    ImageDraw.Draw(image).ellipse(box, ink)
    pixels = np.asarray(image.reduce(6).filter(ImageFilter.GaussianBlur(1)))
    grain = np.random.default_rng(box[2]).normal(0, 2, pixels.shape[:2])[..., None]
    return Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))


EDITS = {
    "compressed": (lambda image: compressed(image, 25), "saved again"),
    "thumbnail": (lambda image: image.resize((32, 32)), "scaled to 12%, squashed"),
    "squashed": (lambda image: image.resize((240, 240)), "squashed"),
    "cropped": (lambda image: image.crop((70, 40, 296, 210)), "cropped to 5"),
    "turned": (lambda image: image.rotate(-33, Image.Resampling.BICUBIC, True), "turned -33°"),
    "mirrored": (lambda image: ImageOps.mirror(image).resize((200, 150)), "mirrored"),
    "grey": (lambda image: image.convert("L"), "grey"),
    "toned": (lambda image: ImageEnhance.Brightness(image).enhance(0.6), "other tones"),
    "stamped": (lambda image: lettered(image, "SAMPLE", (90, 180)), "stamped"),
    "captioned": (lambda image: captioned(image, "So it begins"), "framed"),
    "screenshot": (in_a_window, "framed"),
}


@pytest.mark.parametrize("name", ["cat", "coffee", "astronaut"])
def test_every_edit_joins_its_original_which_is_kept(tmp_path, name):
    pictures = {edit: change(demo(name)) for edit, (change, _) in EDITS.items()}
    write(tmp_path, pictures | {"original": demo(name), "other": demo("rocket")})
    result = patchspark.dedup(corpus=tmp_path, workers=1)
    assert groups_of(result) == {"original": set(EDITS)}
    reasons = {row["source"]: row["reason"] for row in result.groups.to_pylist()}
    for edit, (_, words) in EDITS.items():
        assert words in reasons[str(tmp_path / f"{edit}.jpg")]


def swayed(image):
    rows, cols = np.indices(image.size[::-1], float)
    places = rows + np.sin(cols / 25), cols + 1.5 * np.sin(rows / 20)
    return Image.fromarray(
        np.dstack([map_coordinates(b, places, mode="nearest") for b in image.split()])
    )


def with_other_hues(image):
    return Image.fromarray(np.asarray(image)[..., ::-1])


def collage(first, second):
    return pasted(ImageOps.expand(first, (0, 0, second.width, 0)), second, (first.width, 0))


NOT_COPIES = {
    "one watermark": lambda: [lettered(made_up(n), "STOCK\nPHOTO", size=48) for n in range(4)],
    "one window": lambda: [in_a_window(demo(name)) for name in ("cat", "coffee", "rocket")],
    "one pair of axes": lambda: [chart(seed) for seed in range(5)],
    "one digit apart": lambda: [page(1380), page(1330), page("")],
    "scrolled": lambda: [page(1).crop((0, top, 420, top + 400)) for top in (60, 82)],
    "captions over one photo": lambda: [lettered(demo("cat"), t) for t in ("FEED ME", "NOT NOW")],
    "captions above one photo": lambda: [captioned(demo("cat"), t) for t in ("Monday", "Friday!")],
    "stereo": lambda: [Image.fromarray(eye) for eye in skimage.data.stereo_motorcycle()[:2]],
    "burst": lambda: [demo("astronaut"), swayed(demo("astronaut"))],
    "someone walked in": lambda: [
        demo("rocket"),
        pasted(demo("rocket"), made_up(1, 60, 40), (40, 90)),
    ],
    "other colours": lambda: [demo("coffee"), with_other_hues(demo("coffee"))],
    "blank": lambda: [Image.new("RGB", (200 + n, 150), (250 - n,) * 3) for n in range(3)],
    "gradients": lambda: [Image.linear_gradient("L").resize((n, 150)) for n in (200, 300)],
    "one edge each": lambda: [
        plain("white", "#803020", (400, 260, 1100, 900)),
        plain("#d0d0d0", "#403830", (-500, -440, 240, 230)),
        plain("white", "#a06010", (380, -400, 1140, 210)),
    ],
    "collage": lambda: [demo("cat"), demo("coffee"), collage(demo("cat"), demo("coffee"))],
    "a chain of crops": lambda: [
        made_up(3, 200, 480).crop((x, 0, x + 240, 200)) for x in (0, 80, 160, 240)
    ],
    "tiny": lambda: [made_up(n, 1 + n, 1) for n in range(3)],
}


@pytest.mark.parametrize("case", NOT_COPIES)
def test_look_alikes_are_not_grouped(tmp_path, case):
    assert found_among(tmp_path, dict(enumerate(NOT_COPIES[case]()))) == {}


def test_a_plain_picture_is_grouped_with_its_resized_and_compressed_copies(tmp_path):
    hill = plain("#a0c0f0", "#304020", (100, 300, 1300, 1100))
    pictures = {"hill": hill, "small": hill.resize((80, 60)), "again": compressed(hill, 80)}
    [(keeper, copies)] = found_among(tmp_path, pictures).items()
    assert {keeper, *copies} == set(pictures)


def test_a_form_is_grouped_only_with_its_own_copy(tmp_path):
    pictures = {"a": page(1380), "b": page(1330), "b-again": compressed(page(1330), 50)}
    assert found_among(tmp_path, pictures) == {"b": {"b-again"}}


def test_a_lower_cover_groups_overlapping_crops_but_never_chains_them(tmp_path):
    crops = dict(enumerate(NOT_COPIES["a chain of crops"]()))
    groups = found_among(tmp_path, crops, min_cover=0.6)
    assert groups
    assert all(abs(int(keeper) - int(copy)) == 1 for keeper in groups for copy in groups[keeper])


def test_a_sharp_crop_is_not_dropped_for_a_thumbnail_of_the_whole(tmp_path):
    whole = demo("astronaut")
    pictures = {"crop": whole.crop((0, 0, 260, 200)), "thumbnail": whole.resize((112, 84))}
    assert found_among(tmp_path / "apart", pictures) == {}
    assert found_among(tmp_path / "all", pictures | {"whole": whole}) == {"whole": set(pictures)}


def shot(path, image, **tags):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    image.save(path, quality=85, exif=exif)


NOON = {"DateTimeOriginal": "2020:01:01 12:00:00", "SubsecTimeOriginal": "25", "ExposureTime": 0.01}


@pytest.mark.parametrize(
    ("tags", "is_copy"),
    [
        (NOON | {"DateTimeOriginal": "2020:01:01 12:00:01"}, False),
        (NOON | {"SubsecTimeOriginal": "35"}, False),
        (NOON | {"ExposureTime": 0.005}, False),
        (NOON | {"SubsecTimeOriginal": "250", "ExposureTime": 1 / 101}, True),
        ({"DateTimeOriginal": "2020-01-01T12:00:00"}, True),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, True),
    ],
)
def test_frames_of_a_bracket_are_told_apart_by_what_the_camera_recorded(tmp_path, tags, is_copy):
    shot(tmp_path / "a.jpg", demo("cat"), **NOON)
    shot(tmp_path / "b.jpg", ImageEnhance.Brightness(demo("cat")).enhance(0.7), **tags)
    assert len(patchspark.dedup(corpus=tmp_path, workers=1).drop) == is_copy


def test_a_frame_on_the_full_second_is_told_from_the_next(tmp_path):
    for fraction in ("00", "50"):
        shot(tmp_path / f"{fraction}.jpg", demo("cat"), **NOON | {"SubsecTimeOriginal": fraction})
    assert patchspark.dedup(corpus=tmp_path, workers=1).drop == []


@pytest.mark.parametrize("lost_colour", [False, True])
def test_a_gif_is_not_kept_over_the_photo(tmp_path, lost_colour):
    photo = lettered(demo("cat"), "lips", ink="red") if lost_colour else demo("cat")
    write(tmp_path, {"photo": photo})
    demo("cat").quantize().save(tmp_path / "banded.gif")
    found = groups_of(patchspark.dedup(corpus=tmp_path, workers=1))
    assert found == ({} if lost_colour else {"photo": {"banded"}})


def test_the_file_with_the_cameras_date_is_kept_over_a_larger_one(tmp_path):
    shot(tmp_path / "camera.jpg", demo("cat"), **NOON)
    Image.open(tmp_path / "camera.jpg").save(tmp_path / "bare.png")
    assert groups_of(patchspark.dedup(corpus=tmp_path, workers=1)) == {"camera": {"bare"}}


def test_an_enlarged_thumbnail_is_not_kept_over_the_photo(tmp_path):
    soft = demo("cat").resize((80, 60)).resize((640, 480))
    assert found_among(tmp_path, {"sharp": demo("cat"), "large": soft}) == {"sharp": {"large"}}


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("names", [("a", "a-flip"), ("a_Original", "a"), ("a", "a-origami")])
def test_names_settle_which_of_two_mirror_images_is_the_original(tmp_path, turned, names):
    pair = [demo("cat"), ImageOps.mirror(demo("cat"))][:: -1 if turned else 1]
    assert found_among(tmp_path, dict(zip(names, pair, strict=True))) == {names[0]: {names[1]}}


def test_a_crowd_of_copies_costs_a_few_checks_each(tmp_path):
    whole, random = made_up(2, 110, 140), np.random.default_rng(0)
    boxes = np.unique(random.integers(1, 18, (120, 4)), axis=0) + np.array([0, 0, 122, 92])
    crops = {f"crop{n}": whole.crop(tuple(box)) for n, box in enumerate(boxes)}
    result = patchspark.dedup(corpus=write(tmp_path, crops | {"whole": whole}), workers=1)
    assert groups_of(result) == {"whole": set(crops)}
    assert result.summary["pairs_checked"] < 4 * len(crops)


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp"])
def test_files_that_share_only_their_first_page_are_not_grouped(tmp_path, suffix):
    for seed in (1, 2):
        made_up(0).save(tmp_path / f"{seed}.{suffix}", save_all=True, append_images=[made_up(seed)])
    result = patchspark.dedup(corpus=tmp_path, workers=1)
    assert (result.summary["pairs_checked"], result.drop) == (1, [])
