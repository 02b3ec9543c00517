"""Files as phones, scanners and editors really write them."""

import io
import itertools
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from patchspark.imaging.decode import Description, decode, read_picture, to_float, validate
from patchspark.imaging.recognise import is_litter
from tests.imaging.files import RED_AND_BLUE_SWAPPED, chunk, exif, reason_for_refusing, saved, tiff
from tests.pictures import photo

PIXELS = photo(5, 48, 64)
SCANS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}]


def levels_off(content, expected=PIXELS):
    assert validate(content).width == expected.shape[1]
    return np.abs(to_float(decode(content)) * 255 - expected)


@pytest.mark.parametrize("settings", SCANS)
@pytest.mark.parametrize("after", [b"", b"\xff", bytes(999), b"\0\1\xff\xda\0\3maker's notes"])
def test_a_whole_scan_needs_no_end_marker(settings, after):
    whole = saved(PIXELS, "JPEG", **settings)
    assert not levels_off(whole[:-2] + after, decode(whole)).round().any()


@pytest.mark.parametrize("settings", SCANS)
@pytest.mark.parametrize("after", [b"", bytes(9999)], ids=["cut", "filled with zeros"])
def test_a_jpeg_that_is_cut_anywhere_fails(settings, after):
    whole = saved(PIXELS, "JPEG", **settings)
    markers = [place for place in range(600, len(whole) - 8) if whole[place] == 0xFF]
    for end in {*range(20, len(whole) - 8, 37), *markers, *(place + 2 for place in markers)}:
        assert reason_for_refusing(whole[:end] + after)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("place", "values"), [(11, b"\x31\0\2\x21"), (15, b"\3")])
def test_a_jpeg_whose_chroma_cannot_be_decoded_is_not_valid(progressive, place, values):
    """Fractional sampling, and a missing quantisation table."""
    content = bytearray(saved(PIXELS, "JPEG", progressive=progressive))
    start = content.index(b"\xff\xc2" if progressive else b"\xff\xc0") + place
    content[start : start + len(values)] = values
    assert reason_for_refusing(bytes(content))


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    "damaged",
    [
        chunk(b"tEXtTitle\0a cat")[:-1] + b"?",
        chunk(b"tRNS\0\0\0\0\0\0")[:-1] + b"?",
        chunk(b"iCCPname\0\7nonsense"),
        chunk(b"iCCP"),
        chunk(b"zTXtTitle\0\5nonsense"),
        chunk(b"iTXtTitle\0\1"),
        *(chunk(kind + b"\1") for kind in (b"pHYs", b"gAMA", b"cHRM", b"tRNS", b"eXIf", b"acTL")),
        chunk(b"cHRM" + bytes(33)),
        chunk(b"sRGB"),
        *(chunk(b"tEXt" + word + b"\0no") for word in (b"interlace", b"transparency", b"bbox")),
    ],
)
def test_a_damaged_optional_png_chunk_is_passed_over(before, damaged):
    content = saved(PIXELS, "PNG")
    place = content.index(before) - 4
    assert np.array_equal(decode(content[:place] + damaged + content[place:]), PIXELS)


@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "zstd"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "f4", "f8"])
def test_a_tiff_is_read_alike_in_every_layout(compression, dtype):
    white = 1 if dtype[0] == "f" else np.iinfo(dtype).max
    alpha = np.linspace(0.5, 1, 48)[:, None, None].repeat(64, axis=1)
    extras = [[], ["unspecified"], ["unassalpha"], ["assocalpha"], ["unspecified", "unassalpha"]]
    layouts = [("contig", "<", None), ("separate", ">", None), ("contig", ">", (16, 32))]
    for channels, kinds, (planes, order, tile) in itertools.product([1, 3], extras, layouts):
        colour = PIXELS[..., :channels] / 255
        layers = [colour * alpha if "assocalpha" in kinds else colour]
        layers += [alpha * (kind != "unspecified") for kind in kinds]
        samples = np.dstack(layers) * white
        samples = (samples if white == 1 else samples.round()).astype(dtype)
        content = tiff(
            (np.moveaxis(samples, 2, 0) if planes == "separate" else samples).squeeze(),
            photometric="rgb" if channels == 3 else "minisblack",
            planarconfig=planes if samples.shape[2] > 1 else None,
            predictor=compression == "lzw",
            extrasamples=kinds,
            compression=compression,
            byteorder=order,
            tile=tile,
        )
        shown = 1 - alpha * (1 - colour) if set(kinds) - {"unspecified"} else colour
        off = np.abs(to_float(decode(content)) - shown).max()
        assert off < (2 / 255 if dtype == "u1" else 1e-4), (channels, kinds, planes, order)


@pytest.mark.parametrize(
    "compression", ["lzma", "jpeg", "webp", "jpeg2000", "jpegxl", "png", "lerc"]
)
def test_a_tiff_may_hold_another_codecs_tiles(compression):
    content = tiff(PIXELS, compression=compression, extratags=[(274, "H", 1, 6)])
    assert levels_off(content, np.rot90(PIXELS, -1)).mean() < 8
    assert reason_for_refusing(content[:-200])


def test_inks_palettes_and_single_bits_are_read_whatever_the_compression():
    inks = np.dstack([~PIXELS, np.zeros((48, 64), np.uint8)])
    colours = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16) * 257
    for samples, settings in [
        (inks, {"photometric": "separated"}),
        (PIXELS[..., 0], {"colormap": colours}),
        (PIXELS[..., 0] > 128, {"photometric": "miniswhite"}),
    ]:
        by_pillow = decode(tiff(samples, **settings))
        assert levels_off(tiff(samples, compression="zstd", **settings), by_pillow).max() < 0.01
    deep_inks = tiff(inks * np.uint16(257), photometric="separated", compression="lzw")
    assert np.array_equal(decode(deep_inks), PIXELS)


# From ITU-R BT.2087, and from SMPTE EG 432-1's primaries.
FROM_SRGB = {
    1: np.eye(3),
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
}


def signal_of(light, transfer):
    """By ITU-R BT.2100, with reference white, which is 1, at 203 nits."""
    if transfer == 16:
        power = (light * 0.0203) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == 18:
        luma = (light * 0.203 @ [0.2627, 0.678, 0.0593])[..., None].clip(1e-9)
        scene = light * 0.203 / luma ** (1 / 6)
        bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    if transfer == 8:
        return light
    return np.where(light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def coded(light, format, primaries, transfer):
    signal = signal_of(light @ np.transpose(FROM_SRGB[primaries]), transfer).clip(0, 1)
    deep = np.rint(signal * 65535).astype(np.uint16)
    if format == "PNG":
        content = imagecodecs.png_encode(deep)
        return content[:33] + chunk(b"cICP" + bytes([primaries, transfer, 0, 1])) + content[33:]
    if format == "AVIF":
        codes = {"primaries": primaries, "transfer": transfer, "matrix": 9, "pixelformat": "yuv444"}
        return bytes(imagecodecs.avif_encode(deep >> 6, 98, bitspersample=10, speed=10, **codes))
    buffer = io.BytesIO()
    pillow_heif.from_bytes("RGB;16", deep.shape[1::-1], deep.tobytes()).save(
        buffer,
        quality=-1,
        chroma=444,
        matrix_coefficients=9,
        full_range_flag=1,
        color_primaries=primaries,
        transfer_characteristics=transfer,
    )
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(("primaries", "transfer"), [(9, 16), (9, 18), (12, 13), (1, 8)])
def test_a_colour_space_given_by_codes_becomes_srgb(format, primaries, transfer):
    shown = PIXELS / 255
    light = np.where(shown < 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4)
    assert levels_off(coded(light, format, primaries, transfer)).mean() < 2.5


@pytest.mark.parametrize("transfer", [16, 18])
def test_reference_white_is_white_and_highlights_keep_their_order(transfer):
    light = np.repeat([0.2, 1, 2, 4], 3).reshape(1, 4, 3)
    grey, white, bright, brightest = to_float(decode(coded(light, "PNG", 9, transfer)))[0, :, 1]
    assert grey == pytest.approx(0.4845, abs=0.002)
    assert 0.98 < white < bright < brightest == 1


def test_an_ordinary_avif_keeps_pillows_pixels():
    content = saved(PIXELS, "AVIF")
    assert np.array_equal(decode(content), Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_jpeg_xl_is_read(channels, dtype):
    samples = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (9, 7, channels), dtype)
    content = bytes(imagecodecs.jpegxl_encode(samples, lossless=True, usecontainer=channels > 2))
    picture = read_picture(content)
    layers = [picture.colour] if picture.alpha is None else [picture.colour, picture.alpha]
    assert np.array_equal(np.dstack(layers), samples)
    assert validate(content) == Description("JXL", 7, 9)
    assert "cut short" in reason_for_refusing(content[:-9])


def test_jpeg_xl_is_turned_and_converted():
    jpeg = saved(PIXELS, "JPEG", exif=exif(6), icc_profile=RED_AND_BLUE_SWAPPED, subsampling=0)
    assert levels_off(bytes(imagecodecs.jpegxl_encode_jpeg(jpeg)), decode(jpeg)).mean() < 4


def test_a_huge_jpeg_xl_is_refused_from_its_header():
    # Not small, a height in 18 bits, a ratio of 1:1, and all other fields at their defaults.
    header = 2 << 1 | 59_999 << 3 | 1 << 21 | 3 << 24
    assert "200 megapixels" in reason_for_refusing(
        b"\xff\x0a" + struct.pack("<I", header) + bytes(99)
    )


def test_what_systems_keep_beside_photos_is_known():
    kept = ["@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg", "2019/.@__thumb/a.jpg", "$Recycle.Bin/S-1/a.jpg"]
    assert all(map(is_litter, [*kept, "#recycle/a.jpg", ".Trash-1000/files/a.jpg", "b/._a.jpg"]))
    assert not any(map(is_litter, ["trash/a.jpg", "recycle/a.jpg", "my@eaDir/a.jpg", ".a.jpg"]))


@pytest.mark.parametrize(
    "name",
    [
        "broken-profile.png",
        "hdr-pq.heic",
        "panorama-no-end-marker.jpg",
        "planar-lzw-spare-channel.tif",
    ],
)
def test_real_samples_show_their_picture(shared_data, name):
    expected = decode((shared_data / "ordinary" / "expected.png").read_bytes())
    assert levels_off((shared_data / "ordinary" / name).read_bytes(), expected).mean() < 3
