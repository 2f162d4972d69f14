"""The member that trains, on stripes that a random frozen network hardly tells apart."""

import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from field_toys import QUIET, next_labels
from hub_toys import save_vision_model
from PIL import Image
from toys import snapshot, write_folders

import shiftproof
from shiftproof.core.progress import Progress
from shiftproof.field.job import FieldJob
from shiftproof.field.members import planning, recipe, tuning
from shiftproof.field.options import AutoOptions

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
KINDS = ("across", "down")


def write_stripes(folder, count, seed, *, side=16, faint=False, flat=False):
    """Returns each file's class, by its name."""
    draws, truth = np.random.default_rng(seed), {}
    for index in range(count):
        wave = np.sin(np.arange(side) * 16 / side * draws.uniform(0.8, 1.4) + draws.uniform(0, 7))
        stripes = np.tile(wave, (side, 1)).T if index % 2 == 0 else np.tile(wave, (side, 1))
        pixels = draws.uniform(70, 180, 3) + (25 if faint else 45) * stripes[..., None]
        pixels = pixels + draws.normal(0, 12, (side, side, 3)) + faint * np.array([50, 0, -40])
        truth[name := f"{seed}-{index}.png"] = KINDS[index % 2]
        (place := folder if flat else folder / truth[name]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(place / name)
    return truth


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    root = tmp_path_factory.mktemp("job")
    model = save_vision_model(root / "net", "resnet", hidden_sizes=[32], embedding_size=32)
    (model / "preprocessor_config.json").write_text(
        (model / "preprocessor_config.json").read_text().replace(": 8", ": 16")
    )
    write_stripes(data := root / "train", 80, 0)
    truth = write_stripes(root / "field", 70, 1, faint=True, flat=True)
    new = write_stripes(root / "new", 200, 2, faint=True, flat=True)
    options = {"field": root / "field", "model": model, **QUIET}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shiftproof.field.folder.render", lambda results, path: "")
        results = shiftproof.auto(data, out=root / "out", **options)
        yield SimpleNamespace(**locals(), out=root / "out")


def right(model, job):
    said = shiftproof.predict(model, job.root / "new")
    return np.mean([job.new[each.path.rpartition("/")[2]] == each.label for each in said])


def opened(job, out):
    options = AutoOptions(**{x: y for x, y in job.options.items() if x != "progress"}, budget=11)
    return FieldJob.opened(job.data, options, out, Progress(False))


def test_it_helps_where_the_frozen_network_falls_short(job, tmp_path):
    frozen = shiftproof.auto(job.data, out=tmp_path, fine_tune=False, **job.options)
    assert [x["reads"] for x in job.results["auto"]["backbones"]] == ["pooled", "logits"]
    assert [x["reads"] for x in frozen["auto"]["backbones"]] == ["pooled"]
    assert right(job.out / "model", job) > right(tmp_path / "model", job) + 0.1
    assert not (job.out / "previous").exists()


def test_it_costs_nothing_where_the_frozen_network_is_right(job, tmp_path, monkeypatch):
    monkeypatch.delattr(recipe, "train")
    data, field = write_folders(tmp_path / "a", 60), write_folders(tmp_path / "b", 60, seed=3)
    results = shiftproof.auto(data, out=tmp_path / "out", **job.options | {"field": field})
    assert (results["field"]["accuracy"], len(results["auto"]["backbones"])) == (1, 1)


def test_a_second_run_trains_nothing_and_changes_no_model(job, tmp_path, monkeypatch):
    monkeypatch.delattr(recipe, "train")
    shiftproof.auto(job.data, out=shutil.copytree(job.out, tmp_path / "out"), **job.options)
    assert snapshot(tmp_path / "out/model") == snapshot(job.out / "model")


def test_no_label_is_scored_by_a_network_that_saw_it(job, tmp_path, monkeypatch):
    """Each network here gives its own number as its logits, and notes what it has met."""
    met, lessons = {}, []

    def train(backbone, lesson, *_, **__):
        layer = backbone.network.model.classifier[1]
        before = met.get(round(layer.bias[0].item(), 1), set())
        own = {x.numpy().tobytes() for x in lesson.images[lesson.is_of_the_field]}
        lessons.append(len(before))
        layer.weight.zero_()
        layer.bias.fill_(number := 10.0 ** len(lessons))
        met[number] = before | own

    monkeypatch.setattr(recipe, "train", train)
    with opened(job, tmp_path) as own:
        own.read()
        for _ in range(2):
            for row, purpose in own.asks()[:24]:
                own.give(row, job.truth[own.listing.source.names[row]], purpose)
            own.train_members()
        outcome = own.solve()
    assert lessons == [0, 0, 0, 0, 16, 16, 16]  # The start, and then each fold goes on.
    for row in (outcome.answers.codes >= 0).nonzero().flatten().tolist():
        scored_by = met[outcome.posed.problem.features[-1][row, 0].item()]
        assert 28 <= len(scored_by) <= 36
        assert outcome.field.images.images[row].numpy().tobytes() not in scored_by


def test_a_stopped_run_leaves_a_model_with_the_new_labels(job, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    out = shutil.copytree(job.out, tmp_path / "out")
    monkeypatch.setattr(tuning.Tuner, "train_on_labels", stop)
    monkeypatch.setattr("shiftproof.field.members.team.Team.falls_short", lambda *_: True)
    with pytest.raises(KeyboardInterrupt):
        shiftproof.auto(job.data, out=out, labels=next_labels(out, job.truth, 20), **job.options)
    assert not shiftproof.load(out / "model").thresholds.unverified
    assert right(out / "model", job) > 0.75
    stopped = snapshot(out / "model")
    shiftproof.auto(job.data, out=out, fine_tune=False, **job.options)
    assert snapshot(out / "previous/2/model") == stopped


def test_new_batch_statistics_cannot_spoil_it(job, tmp_path):
    with pytest.raises(shiftproof.InputError, match="with these images as --field"):
        shiftproof.adapt(job.out / "model", job.root / "new", out=tmp_path)


def test_training_in_the_background_ends_when_it_is_told_to(job, tmp_path):
    (stop := threading.Event()).set()
    with opened(job, tmp_path) as own:
        own.read()
        own.train_members(stop)
        assert own.wants_training()


def test_the_changes_keep_left_and_right():
    images = torch.zeros(200, 3, 16, 16)
    images[..., :8] = 1
    changed = recipe.changed(images, torch.ones(200, dtype=torch.bool), torch.Generator())
    assert (changed[..., :4].mean(dim=(1, 2, 3)) > changed[..., 12:].mean(dim=(1, 2, 3))).all()


@pytest.mark.slow
def test_the_shipped_recipe_learns_from_the_labels_and_is_exported(tmp_path, monkeypatch):
    """With the real ResNet. The frozen member is the smallest, and the images are small."""
    monkeypatch.setattr(planning, "BEST", (planning.MOBILENET,))
    monkeypatch.setattr("shiftproof.field.members.team.Team.falls_short", lambda *_: True)
    write_stripes(tmp_path / "train", 60, 0, side=32)
    write_stripes(tmp_path / "field", 30, 1, side=32, faint=True)
    truth = write_stripes(tmp_path / "new", 60, 2, side=32, faint=True, flat=True)
    try:
        results = shiftproof.auto(
            tmp_path / "train", field=tmp_path / "field", out=tmp_path / "out", **QUIET
        )
    except shiftproof.models.hugging_face.downloads.DownloadError:
        pytest.skip("The pretrained weights cannot be downloaded here.")
    *_, layout, trained = results["auto"]["backbones"]
    assert (layout["reads"], trained["title"]) == ("layout", "fine-tuned ResNet-18")
    assert len(list(tmp_path.glob("out/backbones/*/fold-*"))) == 3
    model = shiftproof.load(tmp_path / "out/model")
    images = model.prepare(
        *(torch.tensor(np.array(Image.open(tmp_path / "new" / x))).permute(2, 0, 1) for x in truth)
    )
    assert [KINDS[x] for x in model.members[0].backbones[-1](images).argmax(dim=1)] == list(
        truth.values()
    )
    said = shiftproof.predict(
        shiftproof.export(tmp_path / "out/model", out=tmp_path / "m.onnx"), tmp_path / "new"
    )
    assert {x.path.rpartition("/")[2]: x.label for x in said} == truth
