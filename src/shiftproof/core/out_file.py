"""A command's output file, which the user names: it may be a link, a pipe or a device."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock

from shiftproof.core import files
from shiftproof.core.errors import InputError

_STANDARD_STREAMS = (1, 2)


def check_replaceable(path: Path, is_ours: Callable[[BinaryIO], bool], flag: str = "--out") -> None:
    """Refuse a `path` that holds anything but the earlier output of this command."""
    if _is_stream(path) or not os.path.exists(path):  # noqa: PTH110  (Path's form may raise.)
        return
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if is_ours(file):
                    return
    raise InputError(f"{path}: already holds other work. Choose another {flag}.")


def _is_stream(path: Path) -> bool:
    """Whether it is only written to, and never read or replaced."""
    try:
        if path.is_fifo() or path.is_char_device():
            return True
        # /dev/stdout leads to an ordinary file when the shell redirects it.
        return any(os.path.samestat(path.stat(), os.fstat(n)) for n in _STANDARD_STREAMS)
    except OSError:
        return False


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A stream gets the bytes as they come. A file is whole or absent, and has one writer."""
    try:
        with ExitStack() as stack:
            if _is_stream(path):
                yield stack.enter_context(path.open("ab"))
                return
            with suppress(FileNotFoundError):
                path.stat()  # Raises for a loop of links.
            target = path.resolve() if path.is_symlink() else path
            stack.enter_context(_alone(target))
            yield stack.enter_context(files.writing(target))
    except OSError as error:
        raise files.unwritable(path, error.strerror) from error


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    name = files.partial_name(path.with_name(f"{path.name}.lock"))
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(name, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{path}: another command is writing it. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            name.unlink()
