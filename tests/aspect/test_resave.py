import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, IptcImagePlugin, PngImagePlugin

from patchspark.core.aspect.resave import has_several_frames, reshape, stretched_size
from patchspark.imaging.decode import decode, to_float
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
