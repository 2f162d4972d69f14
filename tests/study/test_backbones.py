import json
import shlex

import backbone_toys
import hub_toys
import numpy as np
import pytest
import torch
import toys
from safetensors.torch import load_file
from typer.testing import CliRunner

import shiftproof
from shiftproof import InputError
from shiftproof.cli.app import app
from shiftproof.core.progress import Progress
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.spec import parse_specs
from shiftproof.study.execute.runner import LocalRunner
from shiftproof.study.options import SetOptions, StudyOptions
from shiftproof.study.prepare.backbones import prepare_backbones
from shiftproof.study.results.command_line import methods_word
from shiftproof.training.trainer import Trainer

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]
QUICK = toys.QUICK | {"corruptions": "none", "seeds": 1, "methods": "erm,probe"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("backbones")
    toys.write_npz(root / "train.npz", 90, size=12)
    toys.write_npz(root / "noisy.npz", 30, seed=1, size=12, noise=175)
    hub_toys.save_vision_model(root / "dinov2")
    backbone_toys.save_siglip(root / "siglip", side=12)
    return root


@pytest.fixture(scope="module")
def models(root):
    return [f"hf:{root / name}" for name in ("dinov2", "siglip")]


def compare(root, out, model, **options):
    shift = {"noisy": root / "noisy.npz"}
    return shiftproof.compare(
        root / "train.npz", out=out, model=model, shift=shift, **QUICK | options
    )


def tensors(study, results):
    """By backbone, method and seed: the weights, and the logits on the shifted set."""
    return {
        (run["backbone"], run["method"].partition("@")[0], run["seed"]): [
            load_file(study / run["model"] / name)
            for name in ("model.safetensors", "../logits/shift/noisy.safetensors")
        ]
        for run in results["runs"]
    }


def same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.fixture(scope="module")
def together(root, models):
    return compare(root, root / "together", models)


def prepared(data, place, models, methods="erm", **options):
    first, *more = models
    options = StudyOptions(
        data=data,
        specs=methods and parse_specs(methods),
        training=TrainingOptions(model=first, device="cpu", **options),
        more_models=more,
        sets=SetOptions(),
        seeds=1,
    )
    return prepare_backbones(options, place, {}, Progress(False))


@pytest.mark.slow
def test_each_backbone_gives_what_it_would_give_alone(root, models, together, tmp_path):
    names = ["erm", "probe", f"erm@{models[1]}", f"probe@{models[1]}"]
    assert [row["method"] for row in together["verdict"]["methods"]] == names
    assert [own["height"] for own in together["backbones"]] == [8, 12]
    alone = {}
    for index, model in enumerate(models):
        alone |= tensors(tmp_path / str(index), compare(root, tmp_path / str(index), model))
    same(tensors(root / "together", together), alone)
    assert "backbones" not in json.loads((tmp_path / "0/study.json").read_text())


@pytest.mark.slow
def test_a_backbone_joins_a_finished_study_and_must_then_stay(root, models, together, tmp_path):
    compare(root, tmp_path, models[:1])
    before = toys.snapshot(tmp_path / "runs")
    same(tensors(tmp_path, compare(root, tmp_path, models)), tensors(root / "together", together))
    assert before.items() < toys.snapshot(tmp_path / "runs").items()
    with pytest.raises(InputError, match="siglip is there, and is not given here"):
        compare(root, tmp_path, models[:1])
    with pytest.raises(InputError, match=r"model is \S+dinov2 there"):
        compare(root, tmp_path, models[::-1])


@pytest.mark.slow
def test_a_stop_in_the_second_backbone_changes_nothing(root, models, together, tmp_path, steps):
    counted = Trainer.train_step

    def stopping(trainer, batch, step):
        if batch.inputs.shape[-1] == 12 and step.epoch == 1:
            raise KeyboardInterrupt
        return counted(trainer, batch, step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "train_step", stopping)
        with pytest.raises(KeyboardInterrupt):
            compare(root, tmp_path, models)
    same(tensors(tmp_path, compare(root, tmp_path, models)), tensors(root / "together", together))
    assert len(steps) == sum(run["steps"] for run in together["runs"])
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.slow
def test_workers_give_the_same(root, models, together, tmp_path):
    results = compare(root, tmp_path, models, workers=2)
    torch.testing.assert_close(tensors(tmp_path, results), tensors(root / "together", together))


@pytest.mark.slow
def test_after_folds_the_final_model_is_the_winners_and_the_command_repeats_it(
    root, models, tmp_path, monkeypatch
):
    finals, train_final = [], LocalRunner.train_final
    monkeypatch.setattr(
        LocalRunner, "train_final", lambda *given: finals.append(given[1]) or train_final(*given)
    )
    methods = f"erm:lr=1e-9@tiny-cnn,probe@{models[0]}"
    options = {"methods": methods, "seeds": None, "folds": 2}
    results = compare(root, tmp_path / "first", ["tiny-cnn", models[0]], **options)
    assert results["recommendation"]["method"] == finals[0].text == f"probe@{models[0]}"
    final = shiftproof.load(tmp_path / "first" / results["recommendation"]["model"])
    assert (final.architecture.name, final.input_shape) == ("hf:dinov2", (3, 8, 8))
    words = [*shlex.split(results["command"])[1:-1], str(tmp_path / "again")]
    assert CliRunner().invoke(app, words).exit_code == 0
    again = json.loads((tmp_path / "again/results.json").read_text())
    same(tensors(tmp_path / "again", again), tensors(tmp_path / "first", results))


@pytest.mark.slow
def test_a_control_counts_only_on_its_own_backbone(root, tmp_path):
    methods = "sam,erm:epochs=4@tiny-cnn"
    results = compare(root, tmp_path, ["tiny-cnn", "slim-cnn"], methods=methods)
    assert results["missing_controls"] == [
        {"method": "sam@slim-cnn", "control": "erm:epochs=4@slim-cnn"}
    ]


def test_images_that_are_copies_at_one_size_only_are_split_alike(root, tmp_path):
    cropping = hub_toys.save_clip(tmp_path / "clip")  # It sees the middle 8 of 10 pixels.
    x, y = toys.coloured(60, size=10)
    x[30:, 1:9, 1:9] = x[:30, 1:9, 1:9]
    np.savez(tmp_path / "data.npz", x=x, y=y, classes=toys.CLASSES)

    def names(models):
        found = prepared(tmp_path / "data.npz", tmp_path, models)
        return [[part.names for part in vars(each.context.splits).values()] for each in found]

    (cropped,), (whole, follower) = names([cropping]), names(["tiny-cnn", cropping])
    assert whole == follower != cropped


def test_defaults_and_descriptions_go_by_the_backbone(root, models, tmp_path):
    options = {"methods": None, "describe": {"red": "tomato"}, "epochs": 2}
    plain, siglip = prepared(root / "train.npz", tmp_path, ["tiny-cnn", models[1]], **options)
    assert [spec.text for spec in plain.specs] == ["erm", "erm:epochs=4", "useful+augmix"]
    assert siglip.specs[1].text == f"probe@{models[1]}"
    assert [each.context.factory.descriptions for each in (plain, siglip)] == [
        {},
        {"red": "tomato"},
    ]


@pytest.mark.parametrize(
    ("listed", "options", "message"),
    [
        (["tiny-cnn", "tiny-cnn"], {}, "Two models are called tiny-cnn"),
        (["tiny-cnn", "slim-cnn"], {"methods": "erm@slim-cn"}, "did you mean 'slim-cnn'"),
        (["tiny-cnn"], {"methods": "erm@slim-cnn"}, "no --model is called 'slim-cnn'"),
        (["tiny-cnn", "slim-cnn"], {"methods": "erm@tiny-cnn"}, "No method runs on slim-cnn"),
        (["tiny-cnn", "slim-cnn"], {"prompt": ["a {}"]}, "not for tiny-cnn or slim-cnn"),
        (["tiny-cnn", None], {}, "holds None"),
    ],
)
def test_what_cannot_run_is_refused(root, tmp_path, listed, options, message):
    with pytest.raises(InputError, match=message):
        prepared(root / "train.npz", tmp_path, listed, **options)


@pytest.mark.parametrize("options", [{"model": ["tiny-cnn"]}, {"method": "erm@tiny-cnn"}])
def test_train_takes_one_model(root, tmp_path, options):
    with pytest.raises(InputError, match="train takes one model"):
        shiftproof.train(root / "train.npz", out=tmp_path, **options)


def test_a_method_keeps_its_backbone_in_the_command_unless_all_ran_it():
    entries = [{"method": "erm"}, {"method": "sam"}]
    assert methods_word(entries, "a") == "erm,sam"
    entries += [{"method": f"{name}@b", "backbone": "b"} for name in ("erm", "probe")]
    assert methods_word(entries, "a") == "erm,sam@a,probe@b"
