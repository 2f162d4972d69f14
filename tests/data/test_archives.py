"""Zip, tar and Parquet files, which are unpacked into the cache."""

import io
import json
import stat
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layout_toys import NUMBERS, PETS, each, lines, moved, pictures, png, read, write

from shiftproof import InputError, InputWarning
from shiftproof.data import limits
from shiftproof.data.inputs import items
from shiftproof.data.readers import unpacking

pytestmark = pytest.mark.filterwarnings("error::shiftproof.InputWarning")
FOLDERS = pictures("{label}/{i}.png")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTPROOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def written(folder):
    return [x.name for x in folder.rglob("*") if x.is_file() and x.suffix != ".lock"]


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
@pytest.mark.parametrize(
    "files",
    [
        FOLDERS,
        pictures("pets/{label}/{i}.png") | {"__MACOSX/pets/cat/._0.png": "x", "README.txt": "x"},
        pictures("pets\\{label}\\{i}.png"),
        pictures("pets/images/{i}.png") | {"pets/train.csv": lines("id,label", "{i},{label}")},
    ],
)
def test_an_archive_reads_as_its_folder_does(tmp_path, name, files):
    assert read(pack(tmp_path / name, files)) == {"train": PETS}
    assert sorted(x.name for x in tmp_path.iterdir()) == [name, "cache"]


def test_an_archive_can_hold_the_images_of_a_table_or_those_to_predict_on(tmp_path):
    archive = pack(tmp_path / "train.zip", pictures("train/{i}.png"))
    write(tmp_path, {"a.csv": lines("id,label", "{i},{label}")})
    assert read(tmp_path / "a.csv", image_root=archive) == {"train": PETS}
    assert [Path(item.path).name for item in items(archive, 3)] == [f"{i}.png" for i in PETS]


def test_an_archive_is_unpacked_once_until_it_changes(tmp_path, cache):
    archive = pack(tmp_path / "a.zip", FOLDERS)
    assert read(archive) == read(archive) == {"train": PETS}
    assert len(written(cache)) == len(PETS)
    assert read(pack(archive, pictures("{label}/{i}.png", 10))) == {"train": moved(PETS, 10)}


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "кошка"), ("cp866", "кошка")])
def test_names_in_a_zip_that_does_not_say_their_encoding(tmp_path, encoding, name):
    raw = name.encode(encoding)
    archive = pack(tmp_path / "a.zip", {"Z" * len(raw) + "/0.png": png(0), "dog/1.png": png(1)})
    archive.write_bytes(archive.read_bytes().replace(b"Z" * len(raw), raw))
    if encoding != "utf-8":
        with pytest.raises(InputError, match="--encoding"):
            read(archive)
    options = {} if encoding == "utf-8" else {"encoding": encoding}
    assert read(archive, **options) == {"train": {0: name, 1: "dog"}}


@pytest.mark.parametrize("is_current", [True, False])
def test_a_zips_own_utf8_names_are_read_unless_the_file_was_renamed_since(tmp_path, is_current):
    entry, name = zipfile.ZipInfo("kocka/0.png"), "kočka/0.png".encode()
    checksum = zlib.crc32(b"kocka/0.png" if is_current else b"other")
    entry.extra = struct.pack("<HHBL", 0x7075, 5 + len(name), 1, checksum) + name
    archive = pack(tmp_path / "a.zip", {entry: png(0), "dog/1.png": png(1)})
    assert read(archive) == {"train": {0: "kočka" if is_current else "kocka", 1: "dog"}}


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    "name",
    ["../x.png", "cat/../../../../x.png", "..\\x.png", "{}/x.png", "C:/x.png", "a/" * 60 + "x"],
)
def test_a_path_that_leads_out_is_refused_and_nothing_is_left(tmp_path, kind, name):
    archive = pack(tmp_path / f"a.{kind}", FOLDERS | {name.format(tmp_path): png(0)})
    with pytest.raises(InputError, match="leads out of it"):
        read(archive)
    assert written(tmp_path) == [archive.name]


def test_links_are_refused(tmp_path):
    (link := zipfile.ZipInfo("cat")).external_attr = (stat.S_IFLNK | 0o777) << 16
    pack(tmp_path / "a.zip", {link: str(tmp_path), "cat/0.png": png(0)})
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        entry = tarfile.TarInfo("cat")
        entry.type, entry.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(entry)
    for name in ("a.zip", "a.tar"):
        with pytest.raises(InputError, match="'cat' is a link"):
            read(tmp_path / name)
    assert sorted(written(tmp_path)) == ["a.tar", "a.zip"]


@pytest.mark.parametrize(
    ("size", "message"), [(3 * 10**8, "over 100 times its size"), (3 * 10**11, "over 200 GB")]
)
def test_the_stated_size_is_refused_before_any_content_is_read(tmp_path, cache, size, message):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("cat/0.png", png(0))
        archive.getinfo("cat/0.png").file_size = size
    (entry := tarfile.TarInfo("cat/0.png")).size = size
    (tmp_path / "a.tar").write_bytes(entry.tobuf() + bytes(1024))
    for name in ("a.zip", "a.tar"):
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)
    assert written(cache) == []


def test_too_many_files_are_refused_without_listing_them(tmp_path, monkeypatch):
    count = limits.MOST_ARCHIVE_FILES + 1
    end = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, 0, 0)
    (tmp_path / "a.zip").write_bytes(end + bytes(42))
    with pytest.raises(InputError, match="holds over 1,000,000 files"):
        read(tmp_path / "a.zip")
    monkeypatch.setattr(limits, "MOST_ARCHIVE_FILES", 5)
    for name in ("b.zip", "b.tar"):
        with pytest.raises(InputError, match="holds over 5 files"):
            read(pack(tmp_path / name, FOLDERS))


def test_a_file_that_is_larger_than_it_says_is_stopped(tmp_path, cache):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cat/0.png", bytes(10**6))
        archive.getinfo("cat/0.png").file_size = 10
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(tmp_path / "a.zip")
    assert written(cache) == []


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_that_is_cut_short_never_gives_fewer_images(tmp_path, name):
    whole = pack(tmp_path / name, FOLDERS).read_bytes()
    for length in (0, 100, 2048 if name == "a.tar" else len(whole) - 12):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{name}: cannot be unpacked"):
            read(tmp_path / name)


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", " ", "a", "C:", "é"]), max_size=8))
def test_no_name_leads_out_of_the_folder(pieces):
    try:
        parts = unpacking.parts_inside(Path("a.zip"), "".join(pieces))
    except InputError as error:
        assert "a.zip" in str(error)  # noqa: PT017
    else:
        assert ".." not in parts
        assert PureWindowsPath("D:/cache", *parts).parts == ("D:\\", "cache", *parts)


def parquet(path, records, names=None):
    table = pyarrow.Table.from_pylist(records)
    if names:
        about = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(about)})
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path)
    return path


def rows(start=0, path="{}.png", label=None):
    return each(
        lambda i, _: {
            "image": {"bytes": png(start + i), "path": path and path.format(i)},
            "label": int(NUMBERS[i]) if label is None else label,
        }
    )


@pytest.mark.parametrize("path", ["{}.png", None, "same.png", "../../../{}.png", ".."])
def test_parquet_holds_images_and_the_names_of_its_classes(tmp_path, path):
    assert read(parquet(tmp_path / "a.parquet", rows(path=path))) == {"train": NUMBERS}
    assert read(parquet(tmp_path / "a.parquet", rows(path=path), ["cat", "dog"])) == {"train": PETS}
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.parquet", "cache"]


def test_parquet_shards_join_by_split(tmp_path):
    data, names = tmp_path / "set/data", ["cat", "dog"]
    parquet(data / "train-00000-of-00002.parquet", rows(), names)
    parquet(data / "train-00001-of-00002.parquet", rows(10), names)
    parquet(data / "validation-00000-of-00001.parquet", rows(20), names)
    parquet(data / "test-00000-of-00001.parquet", rows(30, label=-1), names)
    with pytest.warns(InputWarning, match="test images have no labels"):
        assert read(data.parent) == {"train": PETS | moved(PETS, 10), "validation": moved(PETS, 20)}


def test_parquet_may_hold_plain_bytes_or_only_paths(tmp_path):
    blobs = each(lambda i, x: {"jpg": png(i), "class": x})
    assert read(parquet(tmp_path / "a.parquet", blobs)) == {"train": PETS}
    folder = write(tmp_path / "set", pictures("{i}.png"))
    parquet(folder / "metadata.parquet", each(lambda i, x: {"file_name": f"{i}.png", "label": x}))
    assert read(folder) == {"train": PETS}


def test_damaged_parquet_gets_a_message(tmp_path):
    file = parquet(tmp_path / "a.parquet", rows())
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"a\.parquet: cannot be read as Parquet"):
        read(file)
