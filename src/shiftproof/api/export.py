"""One file to deploy."""

from pathlib import Path

from shiftproof.api.public import public
from shiftproof.core import out_file
from shiftproof.core.errors import InputError, warn
from shiftproof.core.settings import StrPath
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.export import METADATA, snippet_source, to_onnx, to_program

_WRITERS = {".onnx": to_onnx, ".pt2": to_program}


@public
def export(
    model: StrPath, *, out: StrPath, build: Builder | None = None, snippet: StrPath | None = None
) -> Path:
    """Write the saved `model` as ONNX (`.onnx`) or for `torch.export.load` (`.pt2`).

    Input 0 and output 0 are those of `load`, at any batch size. The other outputs are those of
    the loaded model's `assess`. The file is run and compared with PyTorch before it is written.

    Args:
        snippet: Where to write the program that an ONNX file carries. It prepares images as
            `predict` does, and runs the file without shiftproof or PyTorch.
    """
    path = Path(out)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: the name must end in .onnx, or in .pt2 for torch.export.")
    out_file.check_replaceable(path, lambda file: METADATA.encode() in file.read())
    if snippet is not None:
        _check_snippet(Path(snippet), path)
    loaded = saved.load(model, build)
    if loaded.architecture.source == "onnx":
        raise InputError(f"{model}: came from an ONNX file, and cannot be exported again.")
    fingerprint = saved.fingerprint(Path(model))
    content = _WRITERS[path.suffix.lower()](loaded, fingerprint)
    with out_file.writing(path) as file:
        earlier = path.read_bytes() if path.is_file() else b""
        if earlier and fingerprint.encode() not in earlier:
            warn(
                f"{path} held the export of another model, or of an older release. It is replaced."
            )
        file.write(content)
    if snippet is not None:
        with out_file.writing(Path(snippet)) as file:
            file.write(snippet_source().encode())
    return path


def _check_snippet(snippet: Path, out: Path) -> None:
    if out.suffix.lower() != ".onnx" or snippet.suffix != ".py":
        raise InputError("--snippet takes a name that ends in .py, and --out one in .onnx.")
    # One that the user has changed is the user's work.
    out_file.check_replaceable(
        snippet, lambda file: file.read() == snippet_source().encode(), "--snippet"
    )
