"""Write corrupted copies of a set of images."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core import files, out_folder
from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.pictures import encoded
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath, check_whole
from shiftproof.corruptions import corrupt
from shiftproof.corruptions.apply import BLOCK_IMAGES
from shiftproof.corruptions.catalogue import MAIN, QUICK_SEVERITIES
from shiftproof.data.decoding import UnreadableImageError, decode
from shiftproof.data.geometry import Geometry
from shiftproof.data.readers.corrupted import UNFINISHED, Cell
from shiftproof.data.reading import Reading
from shiftproof.data.source import Source
from shiftproof.data.sources import Data, open_evaluation_set
from shiftproof.jobs.corrupted_folder import CorruptedFolder
from shiftproof.jobs.folder import check_outside

_LARGEST_SIDE = 224  # The strongest constants are for this size, and would hardly show above it.


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, Reading):
    data: Data = field(kw_only=False)
    out: StrPath
    names: str | Sequence[str] | None = None
    severities: str | Sequence[int] | None = None
    size: int | None = None
    seed: int = 0


@taking(_Arguments)
def corrupt_folder(given: _Arguments) -> Path:
    """Write `out`/NAME/SEVERITY/CLASS/FILE.png, which `--corruptions` reads.

    Called again with the same arguments, it goes on where it was stopped.

    Args:
        names, severities: By default the 15 main corruptions, at 1, 3 and 5.
        size: The shorter side to scale each image to first. By default its own, up to 224.
    """
    data, size, seed = given.data, given.size, given.seed
    every = itertools.product(_names(given.names), _severities(given.severities))
    cells = list(dict.fromkeys(every))
    for cell in cells:
        corrupt(torch.empty(0, 3, 1, 1, dtype=torch.uint8), *cell, seed)  # Checks the settings.
    check_whole("size", size, 1)
    path, display = Path(given.out), Progress(given.progress)
    check_outside(path, [data])
    if not any((path / name).exists() for name in (UNFINISHED, *(name for name, _ in cells))):
        out_folder.check_free(path)
    with collected_warnings():
        source = open_evaluation_set(data, reading=given.group(Reading), labelled=None)
        request = json.dumps([sorted(cells), size, seed, _fingerprint(source)])
    folder = CorruptedFolder(path, source, cells, request)
    if folder.needs_checking:
        for file, copy in _copies(source, given, cells, folder, display, present=True):
            if not _holds(file, copy):
                raise out_folder.taken(path)
    with folder.filling():
        for file, copy in _copies(source, given, cells, folder, display, present=False):
            files.write_bytes(file, encoded(copy, compress_level=1), durable=False)
    return path


def _copies(
    source: Source,
    given: _Arguments,
    cells: Sequence[Cell],
    folder: CorruptedFolder,
    display: Progress,
    *,
    present: bool,
) -> Iterator[tuple[Path, Image.Image]]:
    """Those that the folder holds already, or those that it lacks, each with its file."""
    with display.task("Checking" if present else "Corrupting", len(source)) as advance:
        for start, batch in _batches(source, given.size):
            for cell in cells:
                rows = [i for i in range(len(batch)) if folder.holds(cell, start + i) == present]
                copies = corrupt(batch, *cell, given.seed, start=start) if rows else batch
                for row in rows:
                    yield folder.file(cell, start + row), to_pil_image(copies[row])
            advance(len(batch))


def _holds(file: Path, copy: Image.Image) -> bool:
    try:
        found = decode(file)
    except UnreadableImageError:
        return False
    return isinstance(found, Image.Image) and found.tobytes() == copy.tobytes()


def _fingerprint(source: Source) -> str:
    """Of the names, labels and pixels. It also refuses a set with unreadable images."""
    digests = [b""] * len(source)

    def read(index: int) -> None:
        digests[index] = hashlib.sha256(source.picture(index).tobytes()).digest()

    if source.visit(read):
        source.check_readable()
    names = json.dumps(list(source.named_labels())).encode()
    return hashlib.sha256(b"".join([names, *digests])).hexdigest()


def _names(given: str | Sequence[str] | None) -> Sequence[str]:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else given or MAIN


def _severities(given: str | Sequence[int] | None) -> Sequence[int]:
    if not isinstance(given, str):
        return given or QUICK_SEVERITIES
    try:
        return [int(level) for level in given.split(",")]
    except ValueError:
        raise InputError(f"--severities takes numbers such as 1,3,5; got {given!r}.") from None


def _batches(source: Source, size: int | None) -> Iterator[tuple[int, Tensor]]:
    """Runs of images of one shape, each with the position of its first."""
    fitted = (_scaled(source.picture(index), size) for index in range(len(source)))
    runs = itertools.groupby(enumerate(fitted), lambda i: (i[0] // BLOCK_IMAGES, i[1].shape))
    for _, run in runs:
        positions, images = zip(*run, strict=True)
        yield positions[0], torch.from_numpy(np.stack(images))


def _scaled(picture: Image.Image, size: int | None) -> np.ndarray:
    scale = (size or min(*picture.size, _LARGEST_SIDE)) / min(picture.size)
    height, width = (max(1, round(scale * side)) for side in (picture.height, picture.width))
    return Geometry(1 if picture.mode == "L" else 3, height, width, squash=True).fit(picture)
