import io
import sys

import numpy as np
import pytest
from PIL import Image, ImageCms
from pydicom import Dataset, encaps, pixels, uid

from conftest import encoded
from skinedge.drawn import lesion
from skinedge.errors import PictureError
from skinedge.files import walked
from skinedge.picture import load

CLEAN = lesion(1, size=(320, 240))
INDEXED = CLEAN.quantize(dither=Image.Dither.NONE)
RGB = np.asarray(CLEAN)
GREY = np.asarray(CLEAN.convert("L"))


def dicom(array=RGB, colours="RGB", bits=8, frame=None, syntax=None, **elements):
    dataset = Dataset()
    dataset.SOPClassUID = uid.DermoscopicPhotographyImageStorage
    dataset.set_pixel_data(array, colours, bits)
    if frame:
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encaps.encapsulate([frame]), syntax
        dataset["PixelData"].VR = "OB"
    elif syntax:
        dataset.compress(syntax)
    dataset.update(elements)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def jpeg(frame=None, **elements):
    return dicom(frame=frame or encoded(CLEAN, quality=95), syntax=uid.JPEGBaseline8Bit, **elements)


def palette():
    table, elements = np.uint16(INDEXED.getpalette()).reshape(-1, 3) * 257, {}
    for name, levels in zip(("Red", "Green", "Blue"), table.T, strict=True):
        elements[f"{name}PaletteColorLookupTableDescriptor"] = [len(levels), 0, 16]
        elements[f"{name}PaletteColorLookupTableData"] = levels.tobytes()
    return dicom(np.asarray(INDEXED), "PALETTE COLOR", **elements)


def with_profile():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    return dicom(RGB[..., ::-1].copy(), ICCProfile=swapped)


FORMS = {
    "rgb": dicom,
    "planes": lambda: dicom(PlanarConfiguration=1, PixelData=RGB.transpose(2, 0, 1).tobytes()),
    "ybr": lambda: dicom(pixels.convert_color_space(RGB, "RGB", "YBR_FULL"), "YBR_FULL"),
    "12 bits": lambda: dicom(RGB.astype(np.uint16) * 16, bits=12),
    "two frames": lambda: dicom(np.stack([RGB, 255 - RGB])),
    "colour profile": with_profile,
    "rle": lambda: dicom(syntax=uid.RLELossless),
    "jpeg": lambda: jpeg(PhotometricInterpretation="YBR_FULL_422"),
    "jpeg that claims rgb": jpeg,
    "jpeg in rgb": lambda: jpeg(encoded(CLEAN, quality=95, keep_rgb=True)),
    "jpeg 2000": lambda: dicom(frame=encoded(CLEAN, "JPEG2000", no_jp2=True), syntax=uid.JPEG2000Lossless),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_pixels(form):
    assert np.abs(load(FORMS[form](), 224).pixels.astype(int) - load(CLEAN, 224).pixels).mean() < 1.6


def test_a_palette_is_applied():
    assert np.array_equal(load(palette(), 224).pixels, load(INDEXED, 224).pixels)


def test_inverted_grey_is_turned_back():
    assert np.array_equal(load(dicom(255 - GREY, "MONOCHROME1"), 224).pixels, load(GREY, 224).pixels)


@pytest.mark.parametrize(
    ("file", "code"),
    [
        (lambda: dicom()[:140], "unreadable"),
        (lambda: dicom()[:50_000], "unreadable"),
        (lambda: jpeg()[:5000], "unreadable"),
        (lambda: jpeg(encoded(CLEAN)[:3000] + b"\xff\xd9"), "unreadable"),
        (lambda: dicom(Rows=20_000, Columns=20_000), "too_large"),
        (lambda: dicom(frame=b"\xff\xd8\xff\xf7", syntax=uid.JPEGLSLossless), "missing_decoder"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_bad_file_is_refused(file, code):
    with pytest.raises(PictureError) as refusal:
        load(file(), 224)
    assert refusal.value.code == code


def test_a_walk_finds_dicom_and_without_pydicom_the_error_names_the_extra(tmp_path, monkeypatch):
    for name in ("a.dcm", "IM000001", "DICOMDIR"):
        (tmp_path / name).write_bytes(dicom())
    assert list(walked([tmp_path])) == [str(tmp_path / "IM000001"), str(tmp_path / "a.dcm")]
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(PictureError, match=r'pip install "\.\[dicom\]"'):
        load(tmp_path / "a.dcm", 224)
