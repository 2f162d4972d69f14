"""The manual's commands run, on tiny stand-ins for the data that they name."""

import inspect
import re
import shlex
import shutil
import sys
from functools import partial, wraps

import numpy as np
import pytest
import torch
import toys
from manual import ROOT, run_snippets, snippets
from PIL import Image

import shiftproof
from shiftproof.api.reproduce import CLAIMS
from shiftproof.cli.app import main
from shiftproof.methods.spec import parse_specs

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]

FOLDERS = (
    *("fashion-mnist", "other_task", "night_photos", "night", "new_photos", "drawings"),
    *("digits", "held_out", "field_photos", "pacs/art_painting", "pacs/cartoon", "pacs/sketch"),
)
MODELS = ("before", "after", "saved_model", "study/runs/erm/seed-0/model", "result/model")
# These need a download, a cluster or minutes, so they only have to reach the library.
LONG = ("resnet50", "--scheduler", "--workers", "--data-root datasets", "demo", "pacs/photo")
LONG += ("hf:",)


def commands():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        for block in snippets(page, "sh"):
            for line in block.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True)
                if "shiftproof" in words:
                    yield shlex.join(words[words.index("shiftproof") + 1 :])


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    toys.write_folders(root / "photos", 90)
    toys.write_folders(root / "cifar10", 240, seed=97)  # dfr learns from a tenth of them.
    toys.write_folders(root / "field_labelled", 150, seed=1)
    for seed, name in enumerate(FOLDERS, start=2):
        toys.write_folders(root / name, 48, seed)
    rows = (f"{path},{path.parent.name}\n" for path in root.glob("field_labelled/*/*"))
    (root / "my-labels.csv").write_text("path,label\n" + "".join(rows))
    shutil.copytree(root / "field_labelled", root / "field")
    toys.write_grouped(root / "birds.npz", 300)
    toys.write_npz(root / "cifar100-test-2000.npz", 9, seed=99)
    for name in ("one.jpg", "new.jpg"):
        Image.fromarray(toys.coloured(1, seed=98)[0][0]).save(root / name, "PNG")
    options = toys.QUICK | {"epochs": 6}
    shiftproof.train(root / "photos", model="tiny-cnn", out=root / "model", **options)
    for name in (*MODELS, "study/runs/probe/seed-0/model"):
        shutil.copytree(root / "model", root / name)
    return root


@pytest.fixture
def folder(stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "manual"))


def run(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["shiftproof", *shlex.split(line)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def quickly(line):
    """A later option wins over an earlier one."""
    kind = line.split()[0]
    if kind in ("compare", "train"):
        line += " --epochs 1 --limit 32 --batch-size 16 --precision float32"
        is_pretrained = re.search("--pretrained|a1_in1k|saved_model|wise", line)
        line = re.sub(r" --model \S+", "", line)  # In compare, a later one would be added.
        line += " --model saved_model" if is_pretrained else " --model tiny-cnn"
    if kind == "app":
        line += " --no-browser"
    if kind in ("app", "auto"):
        line = re.sub(r" --model \S+", "", line) + " --model saved_model --precision float32"
    if kind in ("app", "auto", "compare", "evaluate", "train"):
        line += " --out new"
    if kind in ("compare", "evaluate"):
        line += " --corruptions none"
    line = line.replace("cat,dog", ",".join(toys.CLASSES)).replace("defective", toys.CLASSES[0])
    return line + " --seeds 1" * (kind == "compare")


def only_checked(name):
    real = getattr(shiftproof, name)

    @wraps(real)
    def check(*arguments, **keywords):
        given = inspect.signature(real).bind(*arguments, **keywords).arguments
        parse_specs(given.get("methods") or given.get("method") or "erm")
        assert name != "reproduce" or given["name"] in CLAIMS
        sys.exit(0)

    return check


def cases():
    """The quick tests are each command's first line, unless that spends seconds on ONNX."""
    lines, first = list(dict.fromkeys(commands())), {}
    for line in lines:
        if ".onnx" not in line:
            first.setdefault(line.split()[0], line)
    return toys.slow_except(lines, *first.values())


@pytest.mark.parametrize("line", cases())
def test_a_command_of_the_manual_runs(line, folder, monkeypatch, capsys):
    if "--minutes" in line:
        monkeypatch.setattr("shiftproof.cli.commands.reproduce.PROGRAM", (sys.executable, "-c", ""))
        status = run(f"{line} --device cpu", monkeypatch)
    elif any(sign in line for sign in LONG):
        monkeypatch.setattr(shiftproof, line.split()[0], only_checked(line.split()[0]))
        status = run(line, monkeypatch)
    else:
        monkeypatch.setattr("shiftproof.study.measure.sharpness.IMAGES", 4)
        monkeypatch.setattr("shiftproof.app.live.LiveJob.learn", lambda live: live.job.read())
        if "theirs.onnx" in line:
            torch.onnx.export(toys.tiny_cnn().eval(), (torch.zeros(1, 3, 8, 8),), "theirs.onnx")
        if "DIR" in line:
            shiftproof.compare(
                "birds.npz", methods="erm", seeds=1, corruptions="none", out="DIR", **toys.QUICK
            )
        status = run(quickly(line), monkeypatch)
    assert status == 0, capsys.readouterr().err


@pytest.mark.slow
def test_the_pages_on_shipping_and_data_run(folder, capsys, monkeypatch):
    shiftproof.export("model", out="model.onnx", snippet="run_model.py")
    monkeypatch.syspath_prepend(".")
    pixels, labels = toys.coloured(6)
    found = run_snippets("docs/shipping.md", pillow_image=Image.open("new.jpg"), array=pixels[0])
    (answer,) = shiftproof.predict("model", "new.jpg")
    assert found["probability"] == pytest.approx(answer.confidence, abs=1e-4)
    assert len(capsys.readouterr().out.splitlines()) == 1 + 48 + 2

    run_snippets("docs/data.md", np=np, images=pixels, labels=labels % 2, patient_ids=labels)
    assert "malignant" in str(shiftproof.check("scans.npz"))


@pytest.mark.slow
def test_the_references_snippet_runs(folder, monkeypatch):
    quick = toys.QUICK | {"methods": "erm", "seeds": 1, "corruptions": "none", "epochs": 8}
    monkeypatch.setattr(shiftproof, "compare", partial(shiftproof.compare, **quick))
    shutil.rmtree("study")
    code = "".join(snippets("docs/reference.md")).replace("night/cat/1.jpg", "one.jpg")
    exec(code, found := {})
    assert found["answer"].label == "blue"


def test_the_metrics_page_has_the_right_values():
    (code,) = snippets("docs/metrics.md")
    found = run_snippets("docs/metrics.md")
    stated = re.findall(r"^(.+)  # (.+)$", code, re.MULTILINE)
    assert [round(eval(call, found), 4) for call, _ in stated] == [float(v) for _, v in stated]
    assert run_snippets("docs/corruptions.md")["foggy"].shape == (100, 3, 32, 32)
