"""Our JSON and safetensors files, which carry the number of their format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.files import write_bytes

_HEADROOM = 2**22


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our JSON files, and refuse a format that this version does not know."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise damaged(path, "it has no format number")
    check_format(path, content["format"], newest_format)
    return content


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{path}: has format {found}, and this version reads up to format {newest}. "
            "Upgrade shiftproof."
        )


def write_tensors(path: Path, tensors: Mapping[str, Tensor], file_format: int) -> None:
    write_bytes(path, tensor_bytes(tensors, file_format))


def tensor_bytes(tensors: Mapping[str, Tensor], file_format: int) -> bytes:
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors.values())
    try:
        # Copies, because safetensors refuses views, tied weights and channels-last strides.
        plain = {name: own.detach().cpu().contiguous().clone() for name, own in tensors.items()}
        # It makes two more, and where it cannot, it ends the process.
        torch.empty(2 * size + _HEADROOM, dtype=torch.uint8, device="cpu")
    except (RuntimeError, MemoryError) as error:
        raise InputError(
            f"There is not enough memory to save {size / 1e6:,.0f} MB of tensors, which takes "
            "three times that. Free some, or raise `ulimit -v`; what was complete is still valid."
        ) from error
    return safetensors.torch.save(plain, metadata={"shiftproof": str(file_format)})


def read_tensors(path: Path, newest_format: int | None = None) -> dict[str, Tensor]:
    """Give `newest_format` for a file that has no JSON file beside it to tell its format."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            found = (file.metadata() or {}).get("shiftproof", "")
            if newest_format is not None and found.isdecimal():
                check_format(path, int(found), newest_format)
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise damaged(path, error) from error


@contextmanager
def expecting_our_format(path: Path) -> Iterator[None]:
    """Report a missing key or a wrong type, while reading what is at `path`, as damage."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: is missing or damaged ({cause}). Restore it, or make it again.")
