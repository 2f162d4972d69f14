"""Files that are either whole or absent: each is written under another name, then renamed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from shiftproof.core.errors import InputError

PARTIAL = ".partial"


def partial_name(path: Path) -> Path:
    """Where `path` is written before it is renamed."""
    return path.with_name(f".{path.name}{PARTIAL}")


def write_bytes(path: Path, content: bytes) -> None:
    partial = partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Free some space or choose another "
            "folder; what was complete is still valid."
        ) from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our JSON files, and refuse a format that this version does not know."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise damaged(path, "it has no format number")
    if content["format"] > newest_format:
        raise InputError(
            f"{path}: has format {content['format']}, and this version reads up to format "
            f"{newest_format}. Upgrade shiftproof."
        )
    return content


def write_tensors(path: Path, tensors: Mapping[str, Tensor], file_format: int) -> None:
    # Copies, because safetensors refuses views, tied weights and channels-last strides.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain, metadata={"shiftproof": str(file_format)}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, SafetensorError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: is missing or damaged ({cause}). Restore it, or make it again.")
