"""Fine-tuning only a network's last blocks, from cached activations."""

import shlex

import pytest
import torch
import toys
import transformers
from hub_toys import save_vision_model

import shiftproof
from shiftproof.features.extractor import Extractor
from shiftproof.fitting import defaults
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import parse_spec
from shiftproof.models.start import Start

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
QUICK = toys.QUICK | {"lr": 0.01, "flip": False}


@pytest.fixture
def start(tmp_path):
    folder = save_vision_model(tmp_path / "dino", num_hidden_layers=3)
    return {"data": toys.write_npz(tmp_path / "data.npz", 90), "model": str(folder)}


def changed(folder, start):
    """The layers' numbers, and the other parts, whose weights are not the start's."""
    model = shiftproof.load(folder)
    before = Start.of(start["model"], True).network(model.preprocessing.geometry, 3, 0).state_dict()
    parts = {
        name.split(".layer.")[1][0] if ".layer." in name else name.split(".")[-2]
        for member in model.members
        for name, weight in member.state_dict().items()
        if not torch.equal(weight, before[name])
    }
    return sorted(parts)


@pytest.mark.parametrize(
    "method",
    [
        "wise",
        *(
            pytest.param(text, marks=pytest.mark.slow)
            for text in (
                "erm",
                "bang",
                "soup",
                "ema",
                "augmix",
                "useful+sam",
                "forde:members=2",
                "repulsive:members=2",
            )
        ),
    ],
)
def test_only_the_last_blocks_and_what_follows_them_learn(start, tmp_path, method):
    folder = shiftproof.train(**start, method=f"{method}:blocks=2", out=tmp_path / "out", **QUICK)
    assert changed(folder, start) == ["1", "2", "classifier", "layernorm"]


def test_cached_activations_train_the_model_that_the_images_would(start, tmp_path, monkeypatch):
    """At 8 px the plain recipe does not shift, so both see the same batches."""
    options = start | QUICK | {"method": "erm:blocks=1", "lr": 1e-3}
    cached = shiftproof.load(shiftproof.train(**options, out=tmp_path / "cached"))
    monkeypatch.setattr("shiftproof.evaluation.frozen._FIXED_CODE", ())
    direct = shiftproof.load(shiftproof.train(**options, out=tmp_path / "direct"))
    images = torch.rand(20, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(cached(images), direct(images), atol=0.01, rtol=0.01)


@pytest.mark.usefixtures("_short_reports", "_only_fog")
@pytest.mark.slow
def test_a_study_reads_each_image_once_and_reports_the_saved_models(start, tmp_path, monkeypatch):
    read, forward = [], Extractor.forward

    def counting(self, images):
        read.extend(image.numpy().tobytes() for image in images)
        return forward(self, images)

    monkeypatch.setattr(Extractor, "forward", counting)
    monkeypatch.setenv("SHIFTPROOF_CACHE", str(tmp_path / "cache"))
    test = toys.write_folders(tmp_path / "test", 30, seed=1, noise=250)
    results = shiftproof.compare(
        **start,
        test=test,
        methods="erm:blocks=1,wise:blocks=1",
        seeds=2,
        corrupted_images=3,
        out=tmp_path / "study",
        **QUICK,
    )
    corrupted = 3 * 3  # They are read once for the models, and once between the parents.
    assert (len(set(read)), len(read)) == (90 + 30 + corrupted, 90 + 30 + 2 * corrupted)
    truth = [file.parent.name for file in sorted(test.glob("*/*"))]
    for run in results["runs"]:
        answers = shiftproof.predict(tmp_path / "study" / run["model"], test, device="cpu")
        right = sum(answer.label == own for answer, own in zip(answers, truth, strict=True))
        assert run["sets"]["test"]["accuracy"] == pytest.approx(right / 30)


@pytest.mark.slow
@pytest.mark.usefixtures("_short_reports", "_only_fog")
def test_the_methods_of_a_fold_share_one_pass_over_corrupted_images(start, tmp_path, monkeypatch):
    read, uncached = [], Extractor.uncached
    monkeypatch.setattr(
        Extractor, "uncached", lambda self, x: read.append(len(x)) or uncached(self, x)
    )
    options = {"methods": "erm,probe", "blocks": 1, "folds": 2, "corrupted_images": 6}
    shiftproof.compare(**start, **options, out=tmp_path / "study", **QUICK)
    assert sum(read) == 3 * 6


def test_a_head_on_frozen_features_can_be_anchored(start, tmp_path):
    options = QUICK | {"epochs": 10}
    folder = shiftproof.train(**start, method="anchor:frozen=true", out=tmp_path / "out", **options)
    model = shiftproof.methods.anchor.load(folder)
    x, y = toys.coloured(60, seed=1)
    guesses = model(torch.from_numpy(x).permute(0, 3, 1, 2) / 255).argmax(dim=1)
    assert model.members[0].references.shape == (16, 32)
    assert (guesses.numpy() == y).mean() > 0.8


@pytest.mark.parametrize(
    ("method", "control"),
    [("sam:blocks=2", "erm:blocks=2:epochs=6"), ("forde:blocks=1", "ensemble:members=4:blocks=1")],
)
def test_a_control_trains_the_same_blocks(method, control):
    assert control_for(parse_spec(method), 3).text == control


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "erm:blocks=0"}, "at least 1"),
        ({"method": "erm:blocks=4"}, "the network's 3 blocks"),
        ({"method": "anchor:blocks=1"}, "anchor:frozen=true"),
        ({"method": "anchor", "blocks": 1}, "Drop --blocks"),
        ({"method": "cutmix:blocks=1"}, "such as mixup"),
        ({"method": "ensemble:frozen=true:blocks=1"}, "trains no blocks"),
        ({"method": "erm:blocks=1", "model": "tiny-cnn"}, "Add --pretrained"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(start, tmp_path, options, message):
    with pytest.raises(shiftproof.InputError, match=message):
        shiftproof.train(**start | options, out=tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.fixture
def photos(start, tmp_path, monkeypatch):
    """The default backbone's own size is 16 px, and a CPU's smaller one 8."""
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    processor.save_pretrained(start["model"])
    monkeypatch.setattr(defaults, "BEST", f"hf:{start['model']}")
    monkeypatch.setattr(defaults, "_SIDE_ON_A_CPU", 8)
    data = toys.write_npz(tmp_path / "photos.npz", 60, size=96)
    options = QUICK | {"seeds": 1, "corruptions": "none", "out": tmp_path / "study"}
    return lambda **more: shiftproof.compare(data, **options | more)


def learns(results):
    return results["setup"]["height"], results["setup"]["blocks"]


@pytest.mark.usefixtures("_short_reports")
def test_photos_on_a_cpu_get_the_last_blocks_at_the_networks_own_size(photos, start, tmp_path):
    results = photos()
    assert learns(results) == (16, 1)
    models = {run["method"]: tmp_path / "study" / run["model"] for run in results["runs"]}
    assert list(models) == ["erm", "probe", "wise", "bang"]
    assert changed(models["wise"], start) == ["2", "classifier", "layernorm"]
    assert changed(models["probe"], start) == ["classifier"]
    assert "--size 16 --blocks 1" in shlex.join(shlex.split(results["command"]))

    later = photos(methods="erm,cutmix")
    assert learns(later) == (16, 1)
    assert "'cutmix' must train the whole network" in " ".join(later["warnings"])
    assert "0" in changed(tmp_path / "study/runs/cutmix/seed-0/model", start)


@pytest.mark.usefixtures("_short_reports")
@pytest.mark.slow
def test_a_study_that_began_on_the_whole_network_goes_on_so(photos, tmp_path, steps):
    assert learns(photos(methods="erm,cutmix", lr=None)) == (8, None)
    trained = len(steps)
    assert learns(photos(methods="erm,wise:alpha=0", lr=None)) == (8, None)
    assert len(steps) == trained
    with pytest.raises(shiftproof.InputError, match="blocks is None there, and 1 here"):
        photos(methods="erm", blocks=1, size=8)


@pytest.mark.slow
@pytest.mark.usefixtures("_blank_charts", "_only_fog")
def test_every_method_runs_in_a_study_of_the_last_block(start, tmp_path):
    options = start | QUICK | {"data": toys.write_grouped(tmp_path / "birds.npz", 300)}
    methods = [*METHODS, "anchor:frozen=true", "soup:greedy=true"]
    results = shiftproof.compare(
        **options, methods=methods, blocks=1, seeds=1, corrupted_images=3, out=tmp_path / "study"
    )
    assert (results["failed_runs"], len(results["runs"])) == ([], len(methods))
    for run in results["runs"]:
        if run["method"].partition(":")[0] not in ("anchor", "cutmix", "norms"):
            parts = changed(tmp_path / "study" / run["model"], start)
            assert {"classifier"} <= set(parts) <= {"2", "classifier", "layernorm"}
