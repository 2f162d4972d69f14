"""The wheel, with no extras, in an environment that sees only what the wheel declares.

Installing PyTorch again would take gigabytes, so the declared packages are linked from this one.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import openpyxl
import pytest
import toys
from field_toys import write_field
from hub_toys import save_siglip
from manual import ROOT
from packaging.requirements import Requirement

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="it needs links")]


def run(*words):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, words)), env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def needed_by(distribution, extras, found):
    """All that pip would install for it, by name and extras."""
    for need in map(Requirement, distribution.requires or ()):
        is_wanted = not need.marker or any(
            need.marker.evaluate({"extra": x}) for x in ("", *extras)
        )
        if is_wanted and (key := (need.name, *need.extras)) not in found:
            found[key] = metadata.distribution(need.name)
            assert need.specifier.contains(found[key].version, prereleases=True), need
            needed_by(found[key], need.extras, found)
    return found


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The folder of its programs."""
    root, pip = tmp_path_factory.mktemp("plain"), (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", root, ROOT)
    venv.create(root, symlinks=True)
    wheel = next(root.glob("*.whl"))
    run(*pip, "--python", root / "bin/python", "install", "--no-deps", "--no-index", wheel)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
    (ours,) = metadata.distributions(path=[str(packages)])
    for each in needed_by(ours, (), {}).values():
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))
    return root / "bin"


def test_auto_reads_class_names_and_a_workbook_after_a_plain_install(plain, tmp_path):
    found = "import importlib.util as u; print(*map(u.find_spec, ['onnx', 'pandas', 'pytest']))"
    assert run(plain / "python", "-c", found).split() == ["None"] * 3
    photos, field = toys.write_folders(tmp_path / "photos", 60), tmp_path / "field"
    book = openpyxl.Workbook()
    for row in [("path", "label"), *write_field(field, 30).items()]:
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    options = ["--model", save_siglip(tmp_path / "siglip"), "--labels", tmp_path / "labels.xlsx"]
    run(plain / "shiftproof", "auto", photos, "--field", field, *options, "--out", tmp_path / "out")
    rows = run(plain / "shiftproof", "predict", tmp_path / "out/model", field).splitlines()[1:]
    assert (len(rows), {row.split(",")[1] for row in rows} <= set(toys.CLASSES)) == (30, True)
