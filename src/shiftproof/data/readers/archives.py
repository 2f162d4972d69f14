"""Zip and tar files."""

import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.data.readers.conventions import ARCHIVE_SUFFIXES, NO_LABELS
from shiftproof.data.readers.delimited import decoded
from shiftproof.data.readers.unpacking import Member, check_size, parts_inside, unpacked
from shiftproof.data.readers.walking import Tree, is_clutter

_IS_UTF8 = 0x800
_IS_ENCRYPTED = 0x1
_UNICODE_PATH = 0x7075


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def unpack(archive: Path, encoding: str | None) -> Path:
    """The folder in the cache that holds its files."""
    try:
        if archive.suffix.lower() != ".zip":
            return unpacked(archive, partial(_tar_members, archive, encoding), encoding)
        check_size(archive, _stated_count(archive), 0)
        with zipfile.ZipFile(archive) as opened:
            names = [_zip_name(archive, entry, encoding) for entry in opened.infolist()]
            return unpacked(archive, partial(_zip_members, archive, opened, names), encoding)
    except InputError:
        raise
    except Exception as error:  # The archive and each compression have their own.
        raise InputError(
            f"{archive}: cannot be unpacked ({error}). Copy it again, or unpack it yourself and "
            "give the folder."
        ) from error


def without_wrapping(tree: Tree) -> Tree:
    """The one folder that was packed, if there is nothing beside it."""
    filled = [x for x in tree.folders if any(y.files or y.tables for y in x.all_folders())]
    tables = [file for file in tree.tables if not NO_LABELS.fullmatch(file.stem)]
    if len(filled) != 1 or tree.files or tables:
        return tree
    inner = without_wrapping(filled[0])
    return inner if inner.folders or inner.tables else filled[0]


def _stated_count(archive: Path) -> int:
    """From Zip64's end record, since merely listing millions of files takes a minute."""
    with archive.open("rb") as file:
        file.seek(-min(archive.stat().st_size, 98), os.SEEK_END)
        end = file.read()
    return int.from_bytes(end[32:40], "little") if end.startswith(b"PK\6\6") else 0


def _zip_name(archive: Path, entry: zipfile.ZipInfo, encoding: str | None) -> str:
    """Before Python 3.12, zipfile does not read the field that repeats a name in UTF-8."""
    if entry.flag_bits & _IS_UTF8:
        return entry.filename
    raw, extra = entry.orig_filename.encode("cp437"), entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field.startswith(struct.pack("<BL", 1, zlib.crc32(raw))):
            return field[5:].decode()
    return decoded(raw, f"{archive} (its list of files)", encoding)


def _zip_members(archive: Path, opened: zipfile.ZipFile, names: list[str]) -> Iterator[Member]:
    """All is checked before anything is written. zipfile stops a file at its stated size."""
    entries = opened.infolist()
    check_size(archive, len(entries), sum(entry.file_size for entry in entries))
    wanted = [
        (name, entry)
        for name, entry in zip(names, entries, strict=True)
        if not name.endswith(("/", "\\"))
        and _is_wanted(archive, name, stat.S_ISLNK(entry.external_attr >> 16))
    ]
    if any(entry.flag_bits & _IS_ENCRYPTED for _, entry in wanted):
        raise InputError(f"{archive}: has a password. Unpack it yourself, and give the folder.")
    for name, entry in wanted:
        with opened.open(entry) as content:
            yield name, entry.file_size, content


def _tar_members(archive: Path, encoding: str | None) -> Iterator[Member]:
    """A tar has no index, so each file is checked as it comes, before it is unpacked."""
    total = 0
    with tarfile.open(archive, encoding=encoding or "utf-8") as opened:
        for count, entry in enumerate(opened, 1):
            check_size(archive, count, total := total + entry.size, free=total)
            is_wanted = not entry.isdir() and _is_wanted(archive, entry.name, not entry.isfile())
            if is_wanted and (content := opened.extractfile(entry)):
                yield entry.name, entry.size, content
        # tarfile takes a cut between two files, or a damaged header, for the end.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")
        opened.fileobj.read(2**20)  # A compressed one has its checksum at the very end.


def _is_wanted(archive: Path, name: str, is_link: bool) -> bool:
    if any(map(is_clutter, parts_inside(archive, name))):
        return False
    if is_link:
        raise InputError(
            f"{archive}: {name!r} is a link, not a file. Pack the files themselves, or unpack it "
            "yourself and give the folder."
        )
    return True
