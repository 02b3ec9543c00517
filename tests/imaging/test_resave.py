import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, IptcImagePlugin, PngImagePlugin

from patchspark.imaging.decode import decode, to_float
from patchspark.imaging.density import pixel_ratio
from patchspark.imaging.resave import has_several_frames, png_like, reshape, stretched_size
from tests.pictures import photo

pillow_heif.register_heif_opener()

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">rating 5</x:xmpmeta>'


def saved(image, format, **settings):
    file = io.BytesIO()
    image.save(file, format, **settings)
    return file.getvalue()


def reshaped(image, format, ratio=1.5, **settings):
    return Image.open(io.BytesIO(reshape(saved(image, format, **settings), ratio)))


@pytest.fixture
def square():
    return Image.fromarray(photo(0, 64, 64))


@pytest.fixture
def exif():
    tags = Image.Exif()
    tags[ExifTags.Base.Make] = "Pinhole"
    tags[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: "2020:01:02 03:04:05",
        ExifTags.Base.ExifImageWidth: 64,
        ExifTags.Base.ExifImageHeight: 64,
    }
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return tags


def test_no_side_ever_shrinks():
    assert stretched_size(300, 300, 4 / 3) == (400, 300)
    assert stretched_size(300, 300, 3 / 4) == (300, 400)
    assert stretched_size(1600, 900, 4 / 3) == (1600, 1200)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_format_and_metadata_are_kept(square, exif, format):
    result = reshaped(square, format, exif=exif.tobytes(), icc_profile=PROFILE)
    assert (result.format, result.size, result.info["icc_profile"]) == (format, (96, 64), PROFILE)
    tags = result.getexif()
    camera = tags.get_ifd(ExifTags.IFD.Exif)
    assert tags[ExifTags.Base.Make] == "Pinhole"
    assert tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
    assert camera[ExifTags.Base.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert camera[ExifTags.Base.ExifImageWidth] == 96


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_the_ratio_is_that_of_the_upright_picture(square, exif, format, orientation):
    exif[ExifTags.Base.Orientation] = orientation
    content = saved(square, format, exif=exif.tobytes())
    expected = Image.fromarray(decode(content)).resize((96, 64), Image.Resampling.LANCZOS)
    difference = to_float(decode(reshape(content, 1.5))) - to_float(np.asarray(expected))
    assert np.abs(difference).mean() < 0.03


def test_a_jpeg_keeps_its_captions(square):
    caption = b"\x1c\x02\x78\x00\x05beach"
    resource = b"Photoshop 3.0\x008BIM\x04\x04\x00\x00" + len(caption).to_bytes(4) + caption
    segment = b"\xff\xed" + (len(resource) + 2).to_bytes(2) + resource
    result = reshaped(square, "JPEG", xmp=XMP, comment="note", dpi=(300, 300), extra=segment)
    assert [result.info[name] for name in ("xmp", "comment", "dpi")] == [XMP, b"note", (300, 300)]
    assert IptcImagePlugin.getiptcinfo(result) == {(2, 120): b"beach"}


def test_a_png_keeps_its_text(square):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Title", "l'été à 東京")
    assert reshaped(square, "PNG", pnginfo=texts).text == {"Title": "l'été à 東京"}


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "GIF"), ("RGB", "BMP")],
)
def test_the_colour_mode_is_kept(square, mode, format):
    assert reshaped(square.convert(mode), format).mode == mode


def test_sixteen_bit_grey_keeps_its_depth():
    result = reshaped(Image.fromarray(np.full((8, 8), 30001, np.uint16)), "PNG")
    assert (np.asarray(result) == 30001).all()


def test_a_transparent_palette_entry_stays_transparent():
    result = reshaped(Image.new("P", (8, 8), 0), "PNG", transparency=0)
    assert result.getchannel("A").getextrema() == (0, 0)


def test_an_animation_has_several_frames_but_a_cameras_preview_does_not(square):
    frames = {"save_all": True, "append_images": [square.rotate(90)]}
    assert has_several_frames(saved(square, "GIF", **frames))
    assert not has_several_frames(saved(square, "MPO", **frames))
    assert reshaped(square, "MPO", **frames).format == "JPEG"


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_sixteen_bit_colour_tiff_keeps_its_depth(orientation):
    samples = np.broadcast_to(np.array([30001, 2, 65000], np.uint16), (8, 8, 3))
    file, tags = io.BytesIO(), [(274, "H", 1, orientation), (315, "s", 0, "Nobody")]
    tifffile.imwrite(file, samples, photometric="rgb", extratags=tags)
    content = reshape(file.getvalue(), 1.5)
    assert np.array_equal(decode(content), np.broadcast_to(samples[0, 0], (8, 12, 3)))
    assert Image.open(io.BytesIO(content)).tag_v2[315] == "Nobody"


@pytest.mark.parametrize("name", ["basn2c16", "basi2c16", "basn6a16", "basn4a16"])
def test_a_sixteen_bit_colour_png_keeps_every_sample(shared_data, name):
    content = (shared_data / "pngsuite" / "png" / f"{name}.png").read_bytes()
    assert np.array_equal(decode(reshape(content, 1)), decode(content))
    wide = Image.open(io.BytesIO(reshape(content, 2)))
    assert (wide.size, wide.info["gamma"]) == ((64, 32), 1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_uneven_pixels_are_read_and_become_square(square, format):
    content = saved(square, format, dpi=(100, 200))
    assert pixel_ratio(content) == pytest.approx(2, rel=0.001)
    result = Image.open(io.BytesIO(reshape(content, 2)))
    assert result.info["dpi"] == pytest.approx((200, 200), rel=0.001)


@pytest.mark.parametrize(("orientation", "ratio"), [(1, 2), (6, 0.5)])
def test_a_density_in_the_exif_block_turns_with_the_picture(square, exif, orientation, ratio):
    tags = ExifTags.Base
    exif.update({tags.XResolution: 100, tags.YResolution: 200, tags.Orientation: orientation})
    content = saved(square, "JPEG", exif=exif)
    assert pixel_ratio(content) == ratio
    assert pixel_ratio(reshape(content, ratio)) == 1


def test_a_tiff_density_with_no_unit_becomes_even(square):
    content = saved(square, "TIFF", x_resolution=3, y_resolution=4, resolution_unit=1)
    assert [pixel_ratio(content), pixel_ratio(reshape(content, 2))] == [4 / 3, 1]


def test_a_density_with_no_unit_counts_and_a_senseless_one_does_not(square):
    content = saved(square, "JPEG")
    assert pixel_ratio(content[:13] + b"\0\0\x03\0\x04" + content[18:]) == 4 / 3
    assert pixel_ratio(content[:13] + b"\1\0\x48\0\x01" + content[18:]) == 1
    assert pixel_ratio(content[:13] + b"\1\0\0\0\0" + content[18:]) == 1


CLIP = b"\0\0\0\x18ftypmp42" + bytes(range(256)) + b"\xff\xd9 more of the clip"


@pytest.mark.parametrize(
    ("format", "xmp", "tail"),
    [
        ("JPEG", b'<x GCamera:MicroVideoOffset="%d"/>' % len(CLIP), CLIP),
        ("JPEG", b"<Container:Directory/>", saved(Image.new("L", (8, 8)), "JPEG") + CLIP),
        ("JPEG", b"", b"\0\0\x30\x0a\x10\0\0\0MotionPhoto_Data" + CLIP + b"SEFT"),
        ("HEIF", b'<x GCamera:MotionPhoto="1"/>', (len(CLIP) + 8).to_bytes(4) + b"mpvd" + CLIP),
    ],
    ids=["micro video", "with a gain map", "samsung", "heic"],
)
def test_a_motion_photo_keeps_its_clip(square, format, xmp, tail):
    still = saved(square, format, xmp=xmp, progressive=True)
    assert reshape(still + tail, 1.5) == reshape(still, 1.5) + tail


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_png_of_a_sideways_photo_is_upright_and_prints_at_the_same_size(exif, format, depth):
    exif[ExifTags.Base.Orientation] = 6
    settings = {"exif": exif.tobytes(), "dpi": (100, 200), "icc_profile": PROFILE}
    original = saved(Image.fromarray(photo(0, 20, 30)), format, **settings)
    samples = np.random.default_rng(0).integers(np.iinfo(depth).max, size=(60, 40, 3), dtype=depth)
    content = png_like(original, samples, keep_profile=True)
    assert np.array_equal(decode(content), samples)
    result = Image.open(io.BytesIO(content))
    assert result.info["dpi"] == pytest.approx((400, 200), rel=0.001)
    assert (result.info["icc_profile"], result.getexif()[ExifTags.Base.Make]) == (
        PROFILE,
        "Pinhole",
    )


def test_a_png_of_a_jpeg_keeps_its_words_but_not_its_turn(square):
    original = saved(square, "JPEG", xmp=b'<x tiff:Orientation="6"/>', comment="été")
    result = Image.open(io.BytesIO(png_like(original, decode(original), keep_profile=False)))
    assert (result.info["xmp"], result.text["Comment"]) == (b'<x tiff:Orientation="1"/>', "été")
    assert "dpi" not in result.info
