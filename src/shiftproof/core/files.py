"""Files that are either whole or absent: each is written under another name, then renamed."""

import io
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import filelock
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from shiftproof.core.errors import InputError

LOCK = ".shiftproof-lock"
_PARTIAL = ".shiftproof-partial"
_writer: ContextVar[str] = ContextVar("writer", default="")


def partial_name(path: Path) -> Path:
    """Where `path` is written before it is renamed."""
    return path.with_name(f".{path.name}{_writer.get()}{_PARTIAL}")


@contextmanager
def among_other_writers() -> Iterator[None]:
    """Inside the block, another process may write the same file at the same time."""
    token = _writer.set(f".{secrets.token_hex(4)}")
    try:
        yield
    finally:
        _writer.reset(token)


def remove_partial_files(folder: Path) -> None:
    for path in folder.rglob(f".*{_PARTIAL}"):
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Without `durable`, a power cut may still empty the file; thousands then write faster."""
    with writing(path, durable=durable) as file:
        file.write(content)


@contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    """For text that is too long to hold."""
    with writing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        yield text
        text.detach()


@contextmanager
def writing(
    path: Path, *, durable: bool = True, fault: Callable[[object], InputError] | None = None
) -> Iterator[BinaryIO]:
    """`fault` turns the cause of a failure into the error to raise."""
    partial = partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise (fault(error.strerror) if fault else unwritable(path, error.strerror)) from error
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder` and keep other commands out. The lock ends with the process at the latest."""
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{folder}: another command is working there. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise unwritable(folder, error.strerror) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Hold a new folder while it is written, and leave no lock in it."""
    with locked(folder):
        check_free(folder)
        yield
    (folder / LOCK).unlink(missing_ok=True)


def check_free(folder: Path) -> None:
    """Refuse an output folder that holds anything, or that could not be made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, not a folder. Choose another --out.")
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        raise unwritable(nearest, "Permission denied")
    entries = folder.iterdir() if nearest == folder else ()
    if any(not entry.name.endswith((LOCK, _PARTIAL)) for entry in entries):
        raise InputError(
            f"{folder}: already holds other work, and nothing is overwritten. Choose another --out."
        )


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
    # Copies, because safetensors refuses views, tied weights and channels-last strides.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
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


def unwritable(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path}: cannot be written ({cause}). Free some space or choose another folder; "
        "what was complete is still valid."
    )
