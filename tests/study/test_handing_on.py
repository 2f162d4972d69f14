"""What a user sends to others names none of their folders, and saving fails with a message."""

import subprocess
import sys

import pytest
import toys

import shiftproof
from shiftproof.core.folders import without_folders

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


@pytest.mark.usefixtures("_blank_charts")
def test_reports_and_models_name_no_folder_above_the_data(tmp_path):
    home = tmp_path / "dr o'smith"
    data, night = (toys.write_folders(home / name, 60, len(name)) for name in ("photos", "night"))
    start = shiftproof.train(data, out=home / "start", model="tiny-cnn", **toys.QUICK)
    for _ in range(2):  # The same command still knows its own work.
        tuned = shiftproof.train(data, out=home / "tuned", model=start, **toys.QUICK)
    sets = {"test": night, "corruptions": "none"}
    study = sets | toys.QUICK | {"methods": "erm", "seeds": 1, "model": ["tiny-cnn", start]}
    results = shiftproof.compare(data, out=home / "study", **study)
    shiftproof.evaluate(tuned, out=home / "audit", progress=False, **sets)
    for file in (*home.rglob("model.json"), *home.rglob("report.html")):
        assert "smith" not in file.read_text("utf-8"), file
    assert "shiftproof compare photos " in (home / "study/report.html").read_text("utf-8")
    assert "smith" in results["command"]


def test_paths_keep_what_tells_them_apart_and_other_text_stays():
    content = ["erm@/a/x/model", "erm@/a/y/model", "hf:org/name", "data/train", "1/2", "../b/c.csv"]
    expected = ["erm@x/model", "erm@y/model", "hf:org/name", "data/train", "1/2", "c.csv"]
    assert without_folders(content) == expected
    message = {"warning": "/home/me/photos/a.jpg: is like /home/me/b.jpg"}
    assert without_folders(message, ["/home/me/photos/"]) == {
        "warning": "photos/a.jpg: is like b.jpg"
    }
    assert without_folders(["C:\\Users\\me\\photos"]) == ["photos"]


SAVING = """
import resource, torch
from shiftproof.core import errors, formats
tensors = {"weights": torch.zeros(25_000_000)}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in (50, 150, 250):
    resource.setrlimit(resource.RLIMIT_AS, (used + room * 10**6, resource.RLIM_INFINITY))
    try:
        formats.tensor_bytes(tensors, 1)
    except errors.InputError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_saving_without_enough_memory_gives_a_message():
    done = subprocess.run(
        [sys.executable, "-c", SAVING], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("not enough memory to save 100 MB") == 3
