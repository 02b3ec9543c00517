import io
import json
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from patchspark.imaging.decode import (
    Description,
    decode,
    read_picture,
    to_float,
    validate,
)
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.recognise import is_image
from tests.imaging.files import (
    RED_AND_BLUE_SWAPPED,
    SRGB,
    deep_png,
    exif,
    png,
    reason_for_refusing,
    saved,
    tiff,
)
from tests.pictures import photo

DEEP = np.random.default_rng(0).integers(0, 65536, (5, 7, 4), dtype=np.uint16)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    stored = Image.fromarray(photo(0, 40, 60))
    content = saved(
        stored, format, exif=exif(orientation), quality=100 if format != "TIFF" else None
    )
    stored.info["exif"] = exif(orientation)
    expected = np.asarray(ImageOps.exif_transpose(stored))
    assert np.abs(decode(content).astype(int) - expected).mean() < 12
    assert validate(content) == Description(format, *expected.shape[1::-1])


def test_a_turned_heic_is_upright():
    content = saved(photo(0, 64, 96), "HEIF", exif=exif(6), quality=95)
    assert validate(content) == Description("HEIF", 64, 96)
    assert np.abs(decode(content).astype(int) - np.rot90(photo(0, 64, 96), -1)).mean() < 12


def test_a_png_with_megabytes_of_compressed_metadata_is_read():
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<rdf:li>an ancestor</rdf:li>" * 100_000, zip=True)
    content = saved(Image.fromarray(photo(1)), "PNG", pnginfo=notes)
    assert np.array_equal(decode(content), photo(1))


def test_a_broken_exif_block_does_not_cost_the_photo():
    assert validate(saved(photo(0), "JPEG", exif=b"Exif\0\0nonsense")).width == 64


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled(format):
    ramp = np.linspace(0, 65535, 257).round().astype(np.uint16)[None]
    pixels = to_float(decode(saved(ramp, format)))
    np.testing.assert_allclose(pixels[0, :, 1], np.linspace(0, 1, 257), atol=1e-5)


@pytest.mark.parametrize(
    ("channels", "write"),
    [
        *((channels, deep_png) for channels in (1, 2, 3, 4)),
        (3, lambda samples: tiff(samples, photometric="rgb")),
        (3, lambda samples: tiff(samples, photometric="rgb", byteorder=">")),
        (3, lambda samples: tiff(samples, photometric="rgb", compression="zlib")),
        (4, lambda samples: tiff(samples, photometric="rgb", extrasamples=["unassalpha"])),
        (3, lambda s: tiff(np.moveaxis(s, 2, 0), photometric="rgb", planarconfig="separate")),
        (1, lambda samples: tiff(~samples[..., 0], photometric="miniswhite")),
        (1, lambda samples: tiff(samples[..., 0] / 65535)),
        (1, lambda samples: tiff(to_float(samples[..., 0]))),
        (3, lambda samples: tiff(to_float(samples), photometric="rgb")),
    ],
)
def test_deep_samples_keep_all_their_bits(channels, write):
    picture = read_picture(write(DEEP[..., :channels]))
    layers = [picture.colour] if picture.alpha is None else [picture.colour, picture.alpha]
    np.testing.assert_array_equal(np.dstack(layers), DEEP[..., :channels])


@pytest.mark.parametrize("value", [255.0, np.nan])
def test_floats_of_unknown_scale_are_refused(value):
    assert "0 to 1" in reason_for_refusing(tiff(np.full((4, 4), value, np.float32)))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_16_bit_clear_colour_is_matched_in_full(channels):
    samples = np.repeat(np.array([[[0x1234], [0x1235]]], np.uint16), channels, axis=2)
    assert decode(deep_png(samples, [0x1234] * channels))[0, :, 0].tolist() == [65535, 0x1235]


def test_cmyk_red_is_red():
    pixels = decode(saved(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG"))
    np.testing.assert_allclose(pixels[8, 8], [255, 0, 0], atol=2)


@pytest.mark.parametrize(
    ("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("P", "GIF"), ("L", "PNG")]
)
def test_hidden_colours_become_white(mode, format):
    if "A" in mode:
        image, settings = Image.new("RGBA", (4, 4), (9, 9, 9, 0)).convert(mode), {}
    else:
        image, settings = Image.new(mode, (4, 4), 0), {"transparency": 0}
    assert (to_float(decode(saved(image, format, **settings))) == 1).all()


def test_partial_alpha_is_blended():
    pixels = to_float(decode(saved(Image.new("RGBA", (2, 300), (0, 255, 51, 102)), "PNG")))
    np.testing.assert_allclose(pixels, np.broadcast_to([0.6, 1, 0.68], pixels.shape), atol=1e-4)


@pytest.mark.parametrize("format", ["HEIF", "WEBP", "AVIF", "GIF", "BMP", "JPEG2000", "PPM"])
def test_formats_are_known_by_content(format):
    content = saved(photo(1, 64, 80), format)
    assert is_image("no extension", lambda size: content[:size])
    assert validate(content) == Description(format, 80, 64)
    assert np.abs(decode(content).astype(int) - photo(1, 64, 80)).mean() < 15


@pytest.mark.parametrize("format", ["GIF", "MPO", "WEBP", "TIFF", "PNG"])
def test_the_first_frame_is_read(format):
    red, blue = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    content = saved(red, format, save_all=True, append_images=[blue])
    np.testing.assert_allclose(to_float(decode(content))[8, 8], [1, 0, 0], atol=0.03)
    assert validate(content).format == format.replace("MPO", "JPEG")


@pytest.mark.parametrize("deep", [False, True])
def test_a_profile_is_honoured(deep):
    profile = RED_AND_BLUE_SWAPPED
    if deep:
        content = tiff(photo(2) * np.uint16(257), photometric="rgb", iccprofile=profile)
    else:
        content = saved(photo(2), "PNG", icc_profile=profile)
    np.testing.assert_allclose(to_float(decode(content)) * 255, photo(2)[..., ::-1], atol=1.01)


def test_a_profile_costs_a_deep_picture_no_levels():
    ramp = np.arange(20_000, 23_000, dtype=np.uint16).reshape(30, 100, 1).repeat(3, axis=2)
    content = tiff(ramp, photometric="rgb", iccprofile=RED_AND_BLUE_SWAPPED)
    assert len(np.unique(decode(content)[..., 1])) > 2000


@pytest.mark.parametrize("profile", [SRGB, SRGB[:200]], ids=["srgb", "broken"])
@pytest.mark.parametrize("channels", [slice(None), 0], ids=["colour", "grey"])
def test_an_srgb_or_unusable_profile_changes_nothing(profile, channels):
    pixels = photo(2)[..., channels]
    colour = read_picture(saved(pixels, "PNG", icc_profile=profile)).colour
    np.testing.assert_array_equal(colour, np.atleast_3d(pixels))


def test_raw_files_are_never_read_as_their_thumbnail():
    dng = tiff(photo(0), extratags=[(50706, "B", 4, b"\1\4\0\0")])
    nef = io.BytesIO()
    with tifffile.TiffWriter(nef) as writer:
        writer.write(photo(0), subfiletype=1, subifds=1)
        writer.write(DEEP[..., 0], photometric=32803)
    plain = tiff(photo(0))
    cr2 = plain[:8] + b"CR\2\0" + plain[12:]
    for content in (dng, nef.getvalue(), cr2, b"\0\0\0\x18ftypcrx " + bytes(40)):
        assert "RAW" in reason_for_refusing(content)


def test_a_50_megapixel_photo_is_kept():
    assert validate(saved(Image.new("L", (8660, 5774)), "JPEG")).width == 8660


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    assert "200 megapixels" in reason_for_refusing(png(side, side, 8, 2))


@pytest.mark.parametrize(
    ("format", "settings"),
    [("JPEG", {}), ("JPEG", {"progressive": True})]
    + [(format, {}) for format in ("PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF")],
)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
def test_part_of_a_file_is_refused(format, settings, share):
    content = saved(photo(3, 96, 96), format, **settings)
    assert decode(content).shape == (96, 96, 3)
    assert reason_for_refusing(content[: int(len(content) * share)])


@pytest.mark.parametrize(
    "settings", [{}, {"restart_marker_blocks": 2}, {"optimize": True}, {"progressive": True}]
)
def test_validating_a_damaged_jpeg_agrees_with_decoding_it(settings):
    def size_by(read, content):
        with suppress(UnreadableImageError):
            return read(content)

    whole, random, verdicts = saved(photo(4), "JPEG", **settings), np.random.default_rng(0), set()
    frame = whole.index(b"\xff\xc2" if "progressive" in settings else b"\xff\xc0")
    for _ in range(1000):
        damaged = bytearray(whole)
        for place in random.integers(0, len(whole), random.integers(1, 4)):
            damaged[place] = random.choice([0xFF, 0, random.integers(256)])
        damaged[frame + 5 : frame + 9] = whole[frame + 5 : frame + 9]  # A huge size would be slow.
        content = bytes(
            damaged[: random.choice([len(whole), random.integers(len(whole))], p=[0.9, 0.1])]
        )
        quick, full = size_by(validate, content), size_by(decode, content)
        assert (quick and (quick.height, quick.width, 3)) == (None if full is None else full.shape)
        verdicts.add(quick is None)
    assert verdicts == {True, False}


def test_what_is_no_image_is_told_why():
    assert "empty" in reason_for_refusing(b"")
    assert "HTML" in reason_for_refusing(b"\n<!DOCTYPE html><p>Gone")
    for text in (b"BMW service notes, second of May", b"P1 is the first priority"):
        assert not is_image("notes.txt", lambda size, text=text: text[:size])


def test_pngsuite_decodes_to_its_expected_pixels(shared_data):
    files = sorted((shared_data / "pngsuite" / "png").glob("*.png"))
    assert len(files) == 161
    wrong = []
    for file in files:
        pixels = to_float(decode(file.read_bytes()))
        listed = json.loads((file.parents[1] / "expected" / f"{file.stem}.json").read_text())
        # The reference keeps 16 bits for a few files, and 8 for the rest.
        white = 65535 if max(listed) > 255 else 255
        rgba = np.reshape(listed, (*pixels.shape[:2], 4)) / white
        expected = 1 - rgba[..., 3:] * (1 - rgba[..., :3])
        if np.abs(pixels - expected).max() > (1 / white if file.stem.endswith("16") else 1e-4):
            wrong.append(file.name)
    assert not wrong


def test_the_eight_orientations_show_one_scene(shared_data):
    files = sorted((shared_data / "exif-orientation").glob("*.jpg"))
    first, *others = (to_float(decode(file.read_bytes())) for file in files)
    assert len(others) == 7
    assert all(np.abs(other - first).mean() < 0.02 for other in others)
