"""An .npz file with `x`, `y`, and optionally `classes`, `group` and `unit`."""

import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few, in_unicode
from shiftproof.data import storage
from shiftproof.data.limits import check_images
from shiftproof.data.readers.arrays import array_pictures
from shiftproof.data.readers.columns import column, label_column
from shiftproof.data.readers.listing import Home, Listing, NoLabelsError


def list_npz(path: Path, labelled: bool, bgr: bool = False) -> Listing:
    home = Home(path, "", version=storage.version_of(path))
    arrays = _load(path, labelled)
    pictures = array_pictures(arrays["x"], f"{path}: `x`", floats_to_255=True, bgr=bgr)
    count = len(arrays["x"])
    check_images(count, path)
    groups, units = (
        column(arrays[key], count, f"{path}: `{key}`") if key in arrays else None
        for key in ("group", "unit")
    )
    labels = None
    if labelled:
        labels = label_column(arrays["y"], arrays.get("classes"), count, str(path), from_zero=False)
    file = in_unicode(path.name)
    names = tuple(f"{file}[{index}]" for index in range(count))
    return Listing(in_unicode(str(path)), pictures, names, labels, groups, units, home=home)


def _load(path: Path, labelled: bool) -> dict[str, NDArray[Any]]:
    required = ("y", "x") if labelled else ("x",)
    optional = ("classes", "group", "unit") if labelled else ("group", "unit")
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: cannot be read as an .npz file ({error}). Save it again with numpy.savez."
        ) from error
    with archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        for key in reversed(required):
            if key not in keys:
                raise (NoLabelsError if key == "y" else InputError)(
                    f"{path}: has no array `{key}` (it has {a_few(keys) or 'none'}). Save the "
                    "images as `x` and their labels as `y`. Only --shift and --anomaly need none."
                )
        return {key: _array(archive, key, path) for key in optional + required if key in keys}


def _array(archive: zipfile.ZipFile, key: str, path: Path) -> NDArray[Any]:
    try:
        with archive.open(f"{key}.npy") as file:
            if (size := archive.getinfo(f"{key}.npy").file_size) > storage.IN_MEMORY_BYTES:
                return _mapped(file, size)
            return np.lib.format.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path}: `{key}` does not fit in memory. Save fewer or smaller images."
        ) from error
    except Exception as error:  # The archive, its compression and NumPy each have their own.
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path}: `{key}` holds Python objects, and loading those could run code. Save "
                "numbers, or text with .astype(str). Images of several sizes belong in folders."
            ) from error
        raise InputError(f"{path}: `{key}` is damaged ({error}). Save the file again.") from error


def _mapped(file: IO[bytes], size: int) -> NDArray[Any]:
    """A large array is unpacked to disk, and never held whole."""
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it needs allow_pickle")
    pieces = iter(partial(file.read, storage.PIECE_BYTES), b"")
    content = storage.gathered((np.frombuffer(piece, np.uint8) for piece in pieces), size)
    return content.view(dtype).reshape(shape, order="F" if is_fortran else "C")
