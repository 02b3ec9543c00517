"""What is traced, and what is not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from pytest import approx
from skimage import data

from tests.audit.forgery import box_of, compressed, corpus_of, findings, laid, pasted, source_of
from tests.pictures import photo, save

HOST = photo(100, 220, 300)


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("scale", [0.5, 0.77, 1, 1.3, 2])
def test_an_edited_piece_is_traced_to_its_box_in_both_images(sources, corpus, scale, flipped):
    source_box = (21, 35, 21 + round(64 / scale), 35 + round(80 / scale))
    faded = (sources["source-3.png"] * 0.7 + 50).astype(np.uint8)
    query, box = pasted(HOST, faded, source_box, (90, 141), scale, flipped)
    [found] = findings(compressed(query), corpus)
    assert (source_of(found), found["flipped"]) == ("source-3.png", flipped)
    assert found["scale"] == approx(scale, rel=0.02)
    assert box_of(found) == approx(box, abs=3)
    assert box_of(found, "source_") == approx(source_box, abs=3 / min(scale, 1))


@pytest.mark.parametrize(
    ("angle", "flipped"), [(7, False), (90, False), (-135, False), (180, True), (52, True)]
)
def test_a_turned_piece_is_traced_with_its_angle(sources, corpus, angle, flipped):
    piece = Image.fromarray(sources["source-3.png"][30:110, 60:156])
    query, box = laid(HOST, ImageOps.mirror(piece) if flipped else piece, (40, 120), angle)
    [found] = findings(compressed(query), corpus)
    assert (source_of(found), found["flipped"], found["clone"]) == ("source-3.png", flipped, False)
    assert (found["angle"] - angle + 180) % 360 == approx(180, abs=0.5)
    assert box_of(found) == approx(box, abs=4)
    assert box_of(found, "source_") == approx((30, 60, 110, 156), abs=3)


def test_an_upright_cut_from_a_turned_photo_keeps_its_box(sources, corpus):
    turned = np.asarray(
        Image.fromarray(sources["source-1.png"]).rotate(30, Image.Resampling.BICUBIC)
    )
    query, box = pasted(HOST, turned, (55, 85, 145, 175), (60, 100))
    [found] = findings(query, corpus)
    assert (found["angle"], box_of(found)) == (approx(30, abs=0.5), approx(box, abs=3))


def test_what_disagrees_inside_a_box_lowers_its_score(sources, corpus):
    source = sources["source-2.png"]
    patched, _ = pasted(source, HOST, (0, 0, 90, 110), (55, 75))
    whole, holed = findings([patched, source], corpus)
    assert (whole["query_image"], box_of(holed)) == ("array-1", box_of(whole))
    assert holed["score"] < whole["score"] - 0.07


@pytest.mark.parametrize("angle", [0, 60])
def test_a_clone_is_found_once_and_only_on_request(corpus, angle):
    query, box = laid(HOST, Image.fromarray(HOST[20:90, 30:100]), (110, 180), angle)
    assert findings(query, corpus) == []
    [found] = findings([compressed(query, 80), HOST], None, clones=True)
    assert (found["clone"], found["source"]) == (True, "array-0")
    places = sorted([box_of(found), box_of(found, "source_")])
    assert places == [approx((20, 30, 90, 100), abs=4), approx(box, abs=4)]


def test_every_piece_of_a_collage_is_found_also_two_from_one_source(sources, corpus):
    query, expected = HOST, []
    for number, corner in zip((1, 2, 5, 5), [(5, 5), (5, 200), (130, 20), (140, 190)], strict=True):
        name = f"source-{number}.png"
        query, box = pasted(query, sources[name], (60, 60, 130, 130), corner)
        expected.append((name, approx(box, abs=1)))
    traced = sorted((source_of(found), box_of(found)) for found in findings(query, corpus))
    assert traced == expected


def test_a_round_cut_out_is_found(sources, corpus):
    query, mask = Image.fromarray(HOST), Image.new("L", (260, 200))
    ImageDraw.Draw(mask).ellipse((50, 40, 150, 140), fill=255)
    query.paste(Image.fromarray(sources["source-0.png"]), (10, 10), mask)
    [found] = findings(np.asarray(query), corpus)
    assert box_of(found) == approx((50, 60, 150, 160), abs=10)


@pytest.mark.parametrize("gamma", [0.6, 1.6])
def test_a_changed_gamma_keeps_the_whole_extent(sources, corpus, gamma):
    [found] = findings((sources["source-4.png"] / 255) ** gamma, corpus)
    assert box_of(found) == approx((0, 0, 200, 260), abs=1)


def test_unrelated_pictures_give_no_finding(corpus):
    assert findings([photo(seed, 200, 260) for seed in range(200, 206)], corpus) == []


def test_a_shared_frame_is_no_finding(tmp_path):
    def framed(seed):
        inner = ImageOps.expand(Image.fromarray(photo(seed, 200, 300)), 4, "black")
        return np.asarray(ImageOps.expand(inner, 30, "white"))

    assert findings(framed(1), corpus_of({"other.png": framed(2)}, tmp_path)) == []


def test_a_small_piece_needs_more_detail_if_its_colours_differ(sources, corpus):
    source = sources["source-2.png"]
    grey = np.asarray(Image.fromarray(source).convert("L").convert("RGB"))
    queries = [pasted(HOST, copy, (50, 50, 98, 98), (60, 60))[0] for copy in (grey, source)]
    coloured, recoloured = findings(queries, corpus)
    assert (coloured["query_image"], box_of(coloured)) == ("array-1", box_of(recoloured))
    assert 1 - recoloured["score"] > 2 * (1 - coloured["score"])


def test_real_photos_are_told_apart(tmp_path):
    pictures = {"cat.png": data.chelsea(), "coffee.png": data.coffee(), "rocket.png": data.rocket()}
    query, box = pasted(data.astronaut(), data.chelsea(), (70, 130, 170, 230), (380, 40), 0.7, True)
    [found] = findings(compressed(query), corpus_of(pictures, tmp_path))
    assert (source_of(found), box_of(found)) == ("cat.png", approx(box, abs=4))


def test_a_large_photo_is_found_from_a_piece_and_from_its_thumbnail(tmp_path):
    coarse = Image.fromarray(photo(1, 150, 200)).resize((4000, 3000), Image.Resampling.BICUBIC)
    large, _ = pasted(np.asarray(coarse), photo(2, 300, 300), (0, 0, 300, 300), (2500, 3300))
    corpus = corpus_of({"large.jpg": large}, tmp_path, quality=92)
    piece, _ = pasted(HOST, large, (2600, 3400, 2664, 3464), (30, 30))
    thumbnail = compressed(np.asarray(Image.fromarray(large).resize((160, 120))))
    boxes = {f["query_image"]: box_of(f, "source_") for f in findings([piece, thumbnail], corpus)}
    assert boxes == {
        "array-0": approx((2600, 3400, 2664, 3464), abs=2),
        "array-1": approx((0, 0, 3000, 4000), abs=25),
    }
    [reduced] = findings([piece, thumbnail], corpus, max_side=500)
    assert reduced["query_image"] == "array-1"


def test_the_original_of_a_stored_thumbnail_is_found(tmp_path):
    original = data.coffee()
    small = np.asarray(Image.fromarray(original).resize((120, 80)))
    [found] = findings(original, corpus_of({"small.png": small}, tmp_path))
    assert found["scale"] == approx(5, rel=0.01)


def test_more_copies_than_matches_are_all_found(sources, tmp_path):
    original = sources["source-0.png"]
    copies = {f"{cut}.png": original[: 200 - cut] for cut in range(9)}
    query, _ = pasted(HOST, original, (40, 40, 110, 110), (50, 50))
    found = findings(query, corpus_of(copies, tmp_path))
    assert sorted(map(source_of, found)) == sorted(copies)


def test_boxes_are_in_upright_pixels(sources, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = sources["source-1.png"]
    corpus = corpus_of({"turned.jpg": np.rot90(upright)}, tmp_path, exif=exif, quality=95)
    query, box = pasted(HOST, upright, (20, 150, 100, 250), (120, 10))
    [found] = findings(save(np.rot90(query), tmp_path / "q.jpg", exif=exif, quality=95), corpus)
    assert box_of(found) == approx(box, abs=2)
    assert box_of(found, "source_") == approx((20, 150, 100, 250), abs=2)


def test_a_sixteen_bit_grey_query_is_traced(sources, corpus):
    grey = np.asarray(Image.fromarray(sources["source-6.png"]).convert("L"))
    [found] = findings(grey[50:150, 80:200].astype(np.uint16) * 257, corpus)
    assert (source_of(found), box_of(found, "source_")) == ("source-6.png", (50, 80, 150, 200))
