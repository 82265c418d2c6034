"""The first frame of a DICOM file, through pydicom. Nothing about the patient is read out of it."""

import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..errors import PictureError
from ..limits import check_size
from . import jpeg

if TYPE_CHECKING:
    from pydicom import Dataset


def decode(data: bytes, at_least: tuple[int, int]) -> tuple[Image.Image, tuple[int, int]]:
    try:
        from pydicom import dcmread
    except ImportError:
        message = 'reading DICOM needs the dicom extra: in a clone, run pip install ".[dicom]"'
        raise PictureError(message, "missing_decoder") from None
    try:
        dataset = dcmread(io.BytesIO(data))
        image, size = _first_frame(dataset, at_least)
        if profile := dataset.get("ICCProfile"):
            image.info["icc_profile"] = profile
    except (PictureError, MemoryError):
        raise
    except Exception as error:  # A damaged file makes pydicom raise nearly any kind.
        raise PictureError(f"a damaged or cut-off DICOM file ({error})") from error
    return image, size


def _first_frame(dataset: "Dataset", at_least: tuple[int, int]) -> tuple[Image.Image, tuple[int, int]]:
    from pydicom import encaps, pixels, uid

    if "PixelData" not in dataset:
        raise PictureError("a DICOM file that holds no picture, or is cut off")
    check_size((dataset.Columns, dataset.Rows))
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax == uid.JPEGBaseline8Bit:
        frame = encaps.get_frame(
            dataset.PixelData, 0, number_of_frames=int(dataset.get("NumberOfFrames") or 1)
        )
        if colours.startswith("YBR") or (colours == "RGB" and frame[6:10] == b"JFIF"):
            return jpeg.decode(frame, at_least)  # An ordinary JPEG, which is faster at a reduced scale.
    if syntax.is_transfer_syntax and not pixels.get_decoder(syntax).is_available:
        packages = "; ".join(pixels.get_decoder(syntax).missing_dependencies)
        raise PictureError(f"pydicom needs a plugin for {syntax.name} ({packages})", "missing_decoder")

    array, bits = pixels.pixel_array(dataset, index=0), dataset.BitsStored
    if colours == "PALETTE COLOR":
        array = pixels.apply_color_lut(array, dataset)
        bits = 16 if array.max() > 255 else 8
    if array.dtype != np.uint8:
        array = (array >> max(0, bits - 8)).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(255 - array if colours == "MONOCHROME1" else array)
    return image, image.size
