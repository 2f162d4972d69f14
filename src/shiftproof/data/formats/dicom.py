"""DICOM: the first frame, with the file's own rescale, window and inversion."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra
from shiftproof.data.formats.stored import NoImageError, Stored
from shiftproof.data.rasters import Range, Raster, as_image, eight_bits

_FAR = 1e30


def is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def open_dicom(stored: Stored, file: BinaryIO) -> Raster:
    pydicom = import_extra("pydicom", "dicom", "DICOM")
    header = pydicom.dcmread(file, stop_before_pixels=True)
    if "Rows" not in header:
        raise NoImageError("is a DICOM file without an image, such as a report; remove it")
    _lift_frame_settings(header)
    pixels, kind = pydicom.pixels, header.PhotometricInterpretation
    is_grey = kind.startswith("MONOCHROME")
    has_window = is_grey and bool(header.get("VOILUTSequence") or header.get("WindowWidth"))

    def read(bands: Sequence[int]) -> NDArray[Any]:
        with stored.open() as file:
            values = _first_frame(pydicom, file, header)
            if kind == "PALETTE COLOR":
                values = pixels.apply_color_lut(values, header)
            elif is_grey:
                values = pixels.apply_modality_lut(values, header)
            return np.atleast_3d(values)[..., bands]

    def windowed() -> Image.Image:
        with stored.open():
            levels = _through_window(pixels, read([0]), header)
        return as_image(255 - levels if kind == "MONOCHROME1" else levels)

    full_range = _full_range(pixels, header)
    return Raster(
        name=stored.name,
        shape=(1 if is_grey else 3, header.Rows, header.Columns),
        read=read,
        is_deep=full_range != (0, 255),
        full_range=full_range,
        colours=1 if is_grey else 3,
        is_inverted=kind == "MONOCHROME1",
        as_viewed=windowed if has_window else None,
        has_own_range=has_window,
    )


def _first_frame(pydicom: ModuleType, file: BinaryIO, header: Any) -> NDArray[Any]:
    syntax = header.file_meta.TransferSyntaxUID
    plugins = set(pydicom.pixels.get_decoder(syntax).available_plugins)
    lacks_12_bits = syntax == pydicom.uid.JPEGExtended12Bit and header.BitsStored > 8
    if syntax.is_compressed and not ("pylibjpeg" in plugins if lacks_12_bits else plugins):
        codec = "openjpeg" if "2000" in syntax.name else "libjpeg"
        raise InputError(
            f"is compressed as {syntax.name}, for which pydicom has no decoder here; "
            f"pip install pylibjpeg pylibjpeg-{codec}"
        )
    return pydicom.pixels.pixel_array(pydicom.dcmread(file), index=0)


def _lift_frame_settings(header: Any) -> None:
    """An enhanced file keeps them with its frames, where pydicom's functions do not look."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in header.get(groups, [])[:1]:
            for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for settings in group.get(name, [])[:1]:
                    header.update(settings)


def _full_range(pixels: ModuleType, header: Any) -> Range:
    """What the file's bits can hold, after the rescale."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return 0, int(np.iinfo(pixels.apply_color_lut(np.zeros(1, np.uint8), header).dtype).max)
    if "BitsStored" not in header:  # Floats
        return 0, 1
    if tables := header.get("ModalityLUTSequence"):
        return 0, 2 ** tables[0].LUTDescriptor[2] - 1
    count = 2**header.BitsStored
    ends = np.array([0, count - 1]) - header.PixelRepresentation * count // 2
    low, high = sorted(pixels.apply_modality_lut(ends, header).tolist())
    return low, high


def _through_window(pixels: ModuleType, values: NDArray[Any], header: Any) -> NDArray[np.uint8]:
    if tables := header.get("VOILUTSequence"):
        shown = pixels.apply_voi(np.rint(values).astype(np.int32), header)
        return eight_bits(shown, (0, 2 ** tables[0].LUTDescriptor[2] - 1))
    window = partial(pixels.apply_windowing, ds=header)
    with np.errstate(over="ignore"):
        black, white = window(np.array([-_FAR, _FAR]))
        return eight_bits(window(values), (black, white))
