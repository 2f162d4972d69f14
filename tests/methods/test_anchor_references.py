"""What an anchored model keeps of its training images, and the spread over its references."""

import json

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import toys
from torch import nn

import shiftproof
from shiftproof import InputError
from shiftproof.methods import anchor
from shiftproof.methods.anchor import method
from shiftproof.methods.anchor.synthetic import noise_like
from shiftproof.training.trainer import Trainer

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]
QUICK = toys.QUICK | {"model": "tiny-cnn"}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def floats(count, seed=0):
    return torch.from_numpy(toys.coloured(count, seed)[0]).permute(0, 3, 1, 2) / 255


def likeness(references, images):
    """The highest correlation of any reference with any image."""
    first, second = (x - x.mean(dim=(2, 3), keepdim=True) for x in (references, images))
    return (F.normalize(first.flatten(1)) @ F.normalize(second.flatten(1)).T).max().item()


def holds_a_training_image(folder):
    model = anchor.load(folder)
    return likeness(model.members[0].references, model.normalise(floats(120))) > 0.5


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toys.write_npz(tmp_path_factory.mktemp("anchored") / "data.npz", 120)


def test_the_noise_has_the_images_colours_and_smoothness():
    coarse = torch.randn(300, 1, 4, 4, generator=seeded())
    grey = F.interpolate(coarse, size=16, mode="bilinear")
    images = torch.cat([grey + 3, 2 * grey, -grey], dim=1)
    noise = noise_like(images, 300, 1, seeded())

    def statistics(x):
        channels = x.transpose(0, 1).flatten(1)
        return channels.mean(dim=1), channels.cov(), x.diff(dim=3).std()

    torch.testing.assert_close(statistics(noise), statistics(images), rtol=0.35, atol=0.1)


def test_the_noise_cannot_tell_where_anything_in_an_image_is():
    image = torch.randn(1, 3, 16, 16, generator=seeded())
    moved = image.roll((5, 9), dims=(2, 3))
    torch.testing.assert_close(*(noise_like(x, 4, 1, seeded()) for x in (image, moved)))


def test_a_table_gives_its_columns_ranges_unless_it_is_a_few_rows():
    rows = torch.rand(2000, 2, generator=seeded()) * torch.tensor([1, 50])
    noise = noise_like(rows, 2000, 1, seeded(1))
    assert noise.amax(dim=0).tolist() == pytest.approx([1, 50], rel=0.05)
    torch.testing.assert_close(
        *(noise_like(x, 4, 1, seeded()) for x in (rows[:1], rows[:1].flip(1)))
    )


@pytest.mark.parametrize(("store", "holds"), [({}, False), ({"store": "real"}, True)])
def test_the_wrapper_keeps_an_input_only_on_request(store, holds):
    model = anchor.Anchored(toys.tiny_cnn(), floats(40), mask=0, **store)
    assert (likeness(model.state_dict()["references"], floats(40)) > 0.5) == holds


def test_a_model_keeps_an_image_only_on_request_and_learns_the_same(data, tmp_path):
    plain, real = (
        shiftproof.train(data, method=text, out=tmp_path / str(index), **QUICK)
        for index, text in enumerate(("anchor", "anchor:store=real"))
    )
    assert (holds_a_training_image(plain), holds_a_training_image(real)) == (False, True)
    weights = (anchor.load(folder).members[0].network.state_dict() for folder in (plain, real))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    again = shiftproof.train(data, method="anchor", out=tmp_path / "on", **QUICK | {"model": real})
    assert not holds_a_training_image(again)


@pytest.mark.parametrize("text", ["anchor", "anchor+ema"])
def test_a_study_that_began_with_real_references_goes_on_without(text, data, tmp_path, monkeypatch):
    options = QUICK | {"methods": text, "seeds": 1, "corruptions": "none", "out": tmp_path}
    train_step, epochs = Trainer.train_step, set()

    def stopping(trainer, batch, step):
        if step.epoch == 1:
            raise KeyboardInterrupt
        return train_step(trainer, batch, step)

    def counting(trainer, batch, step):
        epochs.update([step.epoch] * (trainer.recipe.lr > 0))
        return train_step(trainer, batch, step)

    with monkeypatch.context() as as_released:
        as_released.setattr(method, "noise_like", lambda inputs, count, *_: inputs[:count])
        as_released.setattr(Trainer, "train_step", stopping)
        with pytest.raises(KeyboardInterrupt):
            shiftproof.compare(data, **options)
    manifest = json.loads((tmp_path / "study.json").read_text())
    del manifest["methods"][0]["settings"]["anchor"]["store"]
    (tmp_path / "study.json").write_text(json.dumps(manifest))

    monkeypatch.setattr(Trainer, "train_step", counting)
    (run,) = shiftproof.compare(data, **options)["runs"]
    assert epochs == {1}
    assert not holds_a_training_image(tmp_path / run["model"])


@pytest.fixture(scope="module")
def by_spread(data):
    out = data.with_name("spread")
    return shiftproof.train(data, method="anchor", anomaly_score="spread", out=out, **QUICK)


@torch.no_grad()
def spread_by_hand(folder, images):
    model = anchor.load(folder)
    inputs, member = model.normalise(images), model.members[0]
    pairs = (torch.cat([r.expand_as(inputs), inputs - r], dim=1) for r in member.references[:8])
    return torch.stack([member.network(both) for both in pairs]).sigmoid().std(dim=0).mean(dim=1)


def test_a_model_abstains_by_the_spread(by_spread):
    images, model = floats(9, seed=5), shiftproof.load(by_spread)
    expected, said = spread_by_hand(by_spread, images), model.assess(images)
    torch.testing.assert_close(said.anomaly, expected)
    assert torch.equal(said.anomalous, expected > model.thresholds.anomaly)
    assert model.thresholds.anomaly >= max(model.thresholds.familiar) > 0


def test_predict_gives_the_spread(by_spread, tmp_path):
    path = toys.write_npz(tmp_path / "new.npz", 9, seed=5)
    found = [answer.anomaly for answer in shiftproof.predict(by_spread, path)]
    assert found == pytest.approx(spread_by_hand(by_spread, floats(9, seed=5)).tolist(), abs=1e-5)


@pytest.mark.slow
def test_the_export_gives_the_spread(by_spread, tmp_path):
    images, file = floats(9, seed=5), shiftproof.export(by_spread, out=tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(file).run(["anomaly"], {"images": images.numpy()})
    assert found == pytest.approx(spread_by_hand(by_spread, images).numpy(), abs=1e-5)


def test_calibrate_changes_to_the_spread_and_only_with_references(data, tmp_path):
    held_out, images = toys.write_npz(tmp_path / "held.npz", 60, seed=7), floats(9, seed=5)
    options = {"anomaly_score": "spread", "progress": False}
    anchored, plain = (
        shiftproof.train(data, method=name, out=tmp_path / name, **QUICK)
        for name in ("anchor", "erm")
    )
    changed = shiftproof.calibrate(anchored, held_out, out=tmp_path / "changed", **options)
    found = shiftproof.load(changed).assess(images).anomaly
    torch.testing.assert_close(found, spread_by_hand(anchored, images))
    with pytest.raises(InputError, match="spread needs a model that is trained with anchor"):
        shiftproof.calibrate(plain, held_out, out=tmp_path / "refused", **options)


def test_a_study_of_anchored_heads_reports_the_spread_on_every_image(data, tmp_path):
    start = shiftproof.train(data, out=tmp_path / "start", **QUICK)
    options = QUICK | {"model": start, "seeds": 1, "corruptions": "none", "out": tmp_path / "out"}
    other, strange = (
        toys.write_npz(tmp_path / f"{seed}.npz", count, seed)
        for seed, count in ((3, 120), (4, 510))
    )
    results = shiftproof.compare(
        other,
        methods="anchor:frozen=true",
        anomaly={"x": strange},
        anomaly_score="spread",
        **options,
    )
    figures = results["runs"][0]["sets"]["anomaly/x"]
    assert (figures["n"], figures["auroc"]) == (510, figures["scores"]["spread"]["auroc"])


def test_an_unknown_store_is_refused():
    with pytest.raises(InputError, match="synthetic or real"):
        anchor.Anchored(nn.Linear(2, 2), torch.randn(9, 2), store="none")
