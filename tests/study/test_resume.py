"""A run that is stopped anywhere goes on to the weights of one that never was."""

import errno
import json
import os
import subprocess
import sys
from dataclasses import make_dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from safetensors.torch import load_file, save_file

import shiftproof
from shiftproof import InputError
from shiftproof.core.out_folder import locked
from shiftproof.methods.catalogue import METHODS
from shiftproof.training import loop
from shiftproof.training.checkpoints import Checkpoint

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]
OPTIONS = toys.QUICK | {"model": toys.dropout_cnn, "batch_size": 32}
CASES = {
    "forde:members=2+sam+useful+anchor+augmix+trivialaugment+mixup+cutmix+smooth+ema": {},
    "ensemble:members=2+groupdro+dfr+erm": {"precision": "float16"},
    "repulsive:members=2+jtt:epoch=2+balance": {"model": "slim-cnn"},  # Channels last.
    "eiil": {"precision": "bfloat16"},
    "irm+soup:members=2": {"pretrained": True, "size": 8},
    "norms": {"pretrained": True, "size": 8},
    "bang": {"pretrained": True, "size": 8},
    "wise+ensemble:members=2": {"pretrained": True, "size": 8},
    "probe": {"pretrained": True, "size": 8},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toys.write_grouped(tmp_path_factory.mktemp("data") / "train.npz")


@pytest.fixture
def stop_after_checkpoints(monkeypatch):
    """Makes a checkpoint after every step, and stops at each whose number is in the list."""
    stops, written, write = [], [], Checkpoint.write

    def write_and_stop(checkpoint, tensors):
        write(checkpoint, tensors)
        if checkpoint.path is not None:
            written.append(checkpoint.path)
            if len(written) in stops:
                raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(Checkpoint, "write", write_and_stop)
    return stops, written


def until_done(command):
    for stops in range(100):
        try:
            return command(), stops
        except KeyboardInterrupt:
            continue
    raise AssertionError("It makes no progress.")


def test_every_method_has_a_case():
    assert {part.partition(":")[0] for case in CASES for part in case.split("+")} == set(METHODS)


@pytest.mark.parametrize("method", toys.slow_except(CASES, "eiil", "bang"))
def test_each_stage_goes_on_exactly_and_repeats_no_step(
    data, tmp_path, method, stop_after_checkpoints
):
    stops, written = stop_after_checkpoints
    options = OPTIONS | CASES[method] | {"method": method}
    whole, count = shiftproof.train(data, out=tmp_path / "whole", **options), len(written)
    stages = [index for index in range(1, count) if written[index] != written[index - 1]]
    stops += [
        count + index for index in {*stages, *(s + 1 for s in stages), 1, 3, count - 2, count}
    ]
    parts, times = until_done(lambda: shiftproof.train(data, out=tmp_path / "parts", **options))
    assert times >= 2
    assert len(written) == 2 * count
    assert toys.snapshot(parts) == toys.snapshot(whole)
    assert sorted(path.name for path in parts.iterdir()) == ["model.json", "model.safetensors"]


def test_time_before_a_stop_counts(data, tmp_path, stop_after_checkpoints):
    stop_after_checkpoints[0].append(2)
    options = OPTIONS | {"methods": "erm", "seeds": 1, "corruptions": "none", "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        shiftproof.compare(data, **options)
    with pytest.raises(InputError, match="epochs is 2 there"):
        shiftproof.compare(data, **options | {"epochs": 3})
    (file,) = tmp_path.glob("checkpoints/*/fit.safetensors")
    hours = {"log/seconds": torch.tensor(3600.0), "log/all_seconds": torch.tensor(7200.0)}
    save_file({key: t.clone() for key, t in load_file(file).items()} | hours, file)
    (run,) = shiftproof.compare(data, **options)["runs"]
    assert (run["train_seconds"] // 3600, run["total_seconds"] // 3600, run["steps"]) == (1, 2, 6)
    assert [epoch["epoch"] for epoch in run["history"]] == [1, 2]
    assert not (tmp_path / "checkpoints").exists()


def test_a_stopped_model_is_not_taken_for_another(data, tmp_path, stop_after_checkpoints):
    stop_after_checkpoints[0].append(2)
    with pytest.raises(KeyboardInterrupt):
        shiftproof.train(data, out=tmp_path, **OPTIONS)
    for _ in ("stopped", "finished"):
        before = toys.snapshot(tmp_path)
        for change, message in [
            ({"seed": 1}, "seed is 0 there"),
            ({"limit": 50}, "'training data"),
        ]:
            with pytest.raises(InputError, match=message):
                shiftproof.train(data, out=tmp_path, **OPTIONS | change)
        assert toys.snapshot(tmp_path) == before
        shiftproof.train(data, out=tmp_path, **OPTIONS)
    assert toys.snapshot(tmp_path) == before


def test_the_stored_names_stay(data, tmp_path, stop_after_checkpoints):
    """They come from names in the code, and a later release must read them."""
    stop_after_checkpoints[0].append(3)
    options = OPTIONS | {"method": "ema+groupdro:eta=0.5", "precision": "float16"}
    with pytest.raises(KeyboardInterrupt):
        shiftproof.train(data, out=tmp_path, **options)
    stored = load_file(
        tmp_path / "checkpoints/groupdro_eta=0.5+ema-seed-0-variant-0/fit.safetensors"
    )
    assert stored.keys() >= {
        *("log/steps", "log/seconds", "log/all_seconds", "log/is_finished", "log/loss_sum"),
        *("members/0.0.weight", "optimizer/0.0.weight/momentum_buffer", "scaler/scale"),
        *("objective/0.log_weights", "observer-0/0", "observer-1/history"),
    }
    settings = json.loads((tmp_path / "training.json").read_text())["request"]["settings"]
    assert settings.keys() >= {
        *("method", "seed", "model", "pretrained", "channels", "height", "width", "device"),
        *("precision", "folds", "optimizer", "epochs", "batch_size", "lr", "weight_decay"),
        *("shift", "flip", "schedule", "nesterov", "keeps_statistics", "alternates"),
        *("the lr of frozen heads", "max_error", "coverage", "set_coverage", "anomaly_score"),
    }


def test_a_later_release_may_add_a_setting_but_not_change_one(data, tmp_path, monkeypatch):
    options = OPTIONS | {"methods": "ema", "seeds": 1, "corruptions": "none"}
    study = partial(shiftproof.compare, data, out=tmp_path / "study", **options)
    model = partial(shiftproof.train, data, out=tmp_path / "model", method="ema", **OPTIONS)
    runs, folder, first = study()["runs"], model(), METHODS["ema"]

    def release(*setting):
        later = make_dataclass("EMA", [setting], bases=(first,), frozen=True, kw_only=True)
        monkeypatch.setitem(METHODS, "ema", later)

    release("warm_up", int, 0)
    assert (study()["runs"], model()) == (runs, folder)
    release("decay", float, 0.5)
    with pytest.raises(InputError, match="ema had other defaults"):
        study()
    with pytest.raises(InputError, match=r"ema:decay is 0\.999 there, and 0\.5 here"):
        model()


def test_a_checkpoint_that_cannot_be_used_is_named(data, tmp_path, stop_after_checkpoints):
    stop_after_checkpoints[0].append(2)
    with pytest.raises(KeyboardInterrupt):
        shiftproof.train(data, out=tmp_path, **OPTIONS)
    with locked(tmp_path), pytest.raises(InputError, match="another command"):
        shiftproof.train(data, out=tmp_path, **OPTIONS)
    (file,) = tmp_path.glob("checkpoints/*/fit.safetensors")
    for spoil, message in [
        (lambda: file.write_bytes(file.read_bytes()[:-9]), r"fit\.safetensors: is damaged.*Delete"),
        (lambda: save_file({"x": torch.ones(1)}, file), "is damaged.*KeyError"),
        (lambda: save_file({}, file, {"shiftproof": "99"}), "Upgrade shiftproof"),
    ]:
        spoil()
        with pytest.raises(InputError, match=message):
            shiftproof.train(data, out=tmp_path, **OPTIONS)


def test_a_full_disk_gets_a_message_and_loses_no_finished_epoch(data, steps, tmp_path, monkeypatch):
    whole = shiftproof.train(data, out=tmp_path / "whole", **OPTIONS)
    steps.clear()

    def fill_up_in_the_second_epoch(descriptor):
        if len(steps) == 8:
            steps.append("full")
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up_in_the_second_epoch)
    with pytest.raises(InputError, match=r"No space left.*still valid"):
        shiftproof.train(data, out=tmp_path / "model", **OPTIONS)
    assert toys.snapshot(
        shiftproof.train(data, out=tmp_path / "model", **OPTIONS)
    ) == toys.snapshot(whole)
    assert steps == [*range(8), "full", 4, 5, 6, 7]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_study_that_is_killed_twenty_times_ends_as_an_unbroken_one(tmp_path):
    script = Path(__file__).with_name("killed_study.py")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    finished_runs = json.loads(done.stdout)
    assert len(finished_runs) == 22
    assert len(np.unique(finished_runs)) >= 3  # The kills are spread over the study.
    assert toys.outcome(tmp_path / "killed") == toys.outcome(tmp_path / "whole")
