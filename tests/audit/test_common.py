"""Common content is no finding, unless it is asked for, and it never hides a copy."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from pytest import approx
from skimage import data

import patchspark
from benchmarks import lookalikes
from tests.audit.forgery import box_of, compressed, corpus_of, findings, laid, pairs_of, source_of
from tests.pictures import photo, save

CAT, COFFEE, ROCKET, ASTRONAUT = (
    ImageOps.fit(Image.fromarray(load()), (360, 260))
    for load in (data.chelsea, data.coffee, data.rocket, data.astronaut)
)
LOGO = lookalikes.logo(np.random.default_rng(0)).resize((100, 100))


def drawn(kind, seed):
    return np.asarray(getattr(lookalikes, kind)(np.random.default_rng(seed)))


def edited(kind, seed, image):
    return compressed(np.asarray(getattr(lookalikes, kind)(image, np.random.default_rng(seed))), 85)


def branded(image, corner=(150, 240), mark=LOGO):
    return compressed(laid(np.asarray(image), mark, corner)[0], 85)


@pytest.mark.parametrize(
    ("kind", "seed"), [("meme", 0), ("meme", 3), ("screenshot", 0), ("stamped", 1)]
)
def test_an_edit_that_two_photos_share_is_no_finding_but_the_photo_under_it_is(
    tmp_path, kind, seed
):
    corpus = corpus_of({"cat.png": edited(kind, seed, CAT)}, tmp_path)
    queries = [edited(kind, seed, COFFEE), edited(kind, seed, CAT), np.asarray(CAT)]
    assert pairs_of(findings(queries, corpus)) == [("array-1", "cat.png"), ("array-2", "cat.png")]


@pytest.mark.parametrize("kind", ["chart", "page"])
def test_charts_and_pages_match_only_their_own_copies(tmp_path, kind):
    corpus = corpus_of({f"{seed}.png": drawn(kind, seed) for seed in range(3)}, tmp_path)
    smaller = np.asarray(ImageOps.scale(Image.fromarray(drawn(kind, 1)), 0.75))
    result = patchspark.audit([drawn(kind, 5), compressed(smaller, 80)], corpus=corpus)
    assert pairs_of(result.findings.to_pylist()) == [("array-1", "1.png")]
    assert "array-0" in result.common["query_image"].to_pylist()
    assert result.summary["common"] == len(result.common)


def test_a_piece_of_a_photo_on_a_page_is_found_among_the_words(tmp_path):
    source, _ = laid(drawn("page", 0), CAT, (300, 60))
    query, box = laid(drawn("page", 1), CAT.crop((110, 70, 174, 134)), (150, 200))
    [found] = findings(query, corpus_of({"page.png": source}, tmp_path))
    assert box_of(found) == approx(box, abs=3)


def test_a_much_copied_piece_is_a_finding_in_every_copy(tmp_path):
    piece = CAT.crop((110, 70, 190, 150))
    copies = {f"{n}.png": laid(photo(n, 110, 120), piece, (n % 7, n))[0] for n in range(24)}
    corpus = corpus_of(copies, tmp_path)
    assert len(pairs_of(findings(corpus, corpus))) == 24 * 23


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    pictures = {
        "cat.png": branded(CAT),
        "rocket.png": branded(ROCKET, (20, 30), LOGO.resize((70, 70))),
    }
    return corpus_of(
        pictures | {"plain.png": np.asarray(ASTRONAUT)}, tmp_path_factory.mktemp("logo")
    )


def test_a_logo_is_common_until_a_region_asks_for_it(stamped, tmp_path):
    query = branded(COFFEE)
    result = patchspark.audit(query, corpus=stamped)
    assert len(result.findings) == 0
    assert ("array-0", "cat.png") in pairs_of(result.common.to_pylist())
    found = findings(query, stamped, region=(150, 240, 250, 340), output=tmp_path)
    assert sorted(map(source_of, found)) == ["cat.png", "rocket.png"]
    assert [box_of(row) for row in found] == [approx((150, 240, 250, 340), abs=15)] * 2
    assert all(name in (tmp_path / "report.html").read_text() for name in ("cat.png", "rocket.png"))


@pytest.mark.parametrize("on_white", [False, True])
def test_a_query_that_is_a_logo_finds_the_photos_that_hold_it(stamped, on_white):
    white = np.full((100, 100, 3), 255, np.uint8)
    found = findings(laid(white, LOGO, (0, 0))[0] if on_white else LOGO, stamped)
    offsets = {
        source_of(row): tuple(box_of(row, "source_") - np.divide(box_of(row), row["scale"]))
        for row in found
    }
    assert offsets == {
        "cat.png": approx((150, 240) * 2, abs=2),
        "rocket.png": approx((20, 30) * 2, abs=2),
    }


def badge(name):
    image = Image.new("RGBA", (420, 420))
    draw = ImageDraw.Draw(image)
    draw.ellipse((10, 10, 410, 410), "#c02020", "white", 20)
    draw.text((210, 210), name, "white", font_size=110, anchor="mm", stroke_width=3)
    return image.reduce(3)


def test_a_badge_is_not_found_in_one_with_the_same_rim_and_another_name(tmp_path):
    names = {"ACME": CAT, "ZORB": ROCKET, "HELM": COFFEE}
    pictures = {f"{name}.png": branded(host, (40, 60), badge(name)) for name, host in names.items()}
    found = findings([badge(name) for name in names], corpus_of(pictures, tmp_path))
    assert pairs_of(found) == [(f"array-{n}", name) for n, name in enumerate(pictures)]


def word_mark(name):
    image = Image.new("RGBA", (600, 200))
    draw = ImageDraw.Draw(image)
    draw.ellipse((10, 10, 190, 190), "#dc2828")
    draw.polygon([(100, 30), (160, 150), (40, 150)], "white")
    draw.ellipse((85, 95, 115, 125), "#dc2828")
    draw.text((210, 40), name, "#dc2828", font_size=115, stroke_width=3)
    return image.reduce(3)


@pytest.mark.parametrize("on_white", [False, True])
def test_a_word_mark_is_found_by_its_colour_and_not_in_its_emblem_with_another_name(
    tmp_path, on_white
):
    as_dark_as_its_ink = Image.new("RGB", (360, 260), "#5e5e5e")
    pictures = {
        "grey.png": branded(as_dark_as_its_ink, (40, 60), word_mark("Norda")),
        "rocket.png": branded(ROCKET, (20, 30), word_mark("Norda")),
        "rival.png": branded(ROCKET, (160, 30), word_mark("Vesta")),
    }
    query, white = word_mark("Norda"), np.full((67, 200, 3), 255, np.uint8)
    query = laid(white, query, (0, 0))[0] if on_white else query
    found = findings(query, corpus_of(pictures, tmp_path))
    assert sorted(map(source_of, found)) == ["grey.png", "rocket.png"]


def test_a_white_shape_on_transparency_is_found_as_its_black_twin_is(tmp_path):
    shape = (data.camera()[60:300:2, 120:400:2] < 90) * np.uint8(255)
    white, black = (np.dstack([np.full_like(shape, level), shape]) for level in (255, 0))
    pictures = {
        "white.png": branded(ROCKET, (90, 20), Image.fromarray(white)),
        "black.png": branded(CAT, (30, 200), Image.fromarray(black)),
        "file.png": white[:-1],
        "plain.png": np.asarray(COFFEE),
    }
    corpus = corpus_of(pictures, tmp_path)
    for name, pixels in (("white", white), ("black", black)):
        found = findings(save(pixels, tmp_path / f"query-{name}.png"), corpus)
        assert sorted(map(source_of, found)) == ["black.png", "file.png", "white.png"]
