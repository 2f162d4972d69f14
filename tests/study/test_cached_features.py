import sqlite3
from collections import Counter
from contextlib import closing
from importlib import import_module

import hub_toys
import numpy as np
import pytest
import timm
import torch
import toys
from safetensors.torch import load_file
from torch import nn
from transformers.models.dinov2.modeling_dinov2 import Dinov2Embeddings

import shiftproof
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.calibration import JUNK
from shiftproof.evaluation.frozen import FrozenBackbone
from shiftproof.evaluation.logits import compute_outputs
from shiftproof.fitting import dry_run
from shiftproof.models.architectures import Architecture
from shiftproof.models.classifier import Classifier
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.study.measure import inference

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]
QUICK = toys.QUICK | {"corruptions": "none"}
HEADS = "ensemble:members=2:frozen=true"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cached")
    toys.write_npz(root / "train.npz", 60)
    toys.write_npz(root / "noisy.npz", 15, seed=1, noise=175)
    hub_toys.save_vision_model(root / "dinov2")
    return root


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTPROOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/features"


@pytest.fixture
def reads(monkeypatch):
    """How often the backbone saw each image.

    Timings, input gradients, blank padding and the single images that show a shape are left out.
    """
    counts, forward = Counter(), Dinov2Embeddings.forward

    def counting(self, pixels, *rest, **options):
        if len(pixels) > 1 and not pixels.requires_grad:
            counts.update(x.numpy().tobytes() for x in pixels if x[0].max() > x[0].min())
        return forward(self, pixels, *rest, **options)

    monkeypatch.setattr(Dinov2Embeddings, "forward", counting)
    for module in (dry_run, inference, import_module("shiftproof.study.evaluation")):
        monkeypatch.setattr(module, "seconds_per_image", lambda model, images: 0.001)
    return counts


@pytest.mark.slow
def test_a_frozen_backbone_reads_each_image_once_ever(root, tmp_path, reads):
    data, shift = root / "train.npz", {"noisy": root / "noisy.npz"}
    junk = 40  # So few calibration images set no threshold. Made-up junk does, and 8 are plain.
    methods = f"probe,{HEADS},forde:members=2:frozen=true,{HEADS}+useful+anchor+mixup"
    options = QUICK | {"model": root / "dinov2", "shift": shift}
    results = shiftproof.compare(data, out=tmp_path / "a", methods=methods, folds=2, **options)
    assert list(reads.values()) == [1] * (75 + junk)

    shiftproof.compare(data, out=tmp_path / "b", methods=f"probe,{HEADS}", seeds=2, **options)
    for number, method in enumerate(("probe", HEADS)):
        own = toys.QUICK | {"model": root / "dinov2", "method": method}
        model = shiftproof.train(data, out=tmp_path / f"model-{number}", **own)
        shiftproof.evaluate(model, shift=shift, out=tmp_path / f"out-{number}", progress=False)
    assert list(reads.values()) == [1] * (75 + junk)

    images = torch.from_numpy(np.load(shift["noisy"])["x"]).permute(0, 3, 1, 2)
    for folder in (tmp_path / "a" / run["model"] for run in results["runs"]):
        kept = load_file(folder / "../logits/shift/noisy.safetensors")
        shipped = compute_outputs(shiftproof.load(folder), images)
        torch.testing.assert_close(kept["logits"], shipped["logits"], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(kept["knn"], shipped["knn"], atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["probe", HEADS, "wise"])
def test_a_run_pays_once_for_features_that_another_computed(root, tmp_path, cache, method):
    options = QUICK | {"model": root / "dinov2", "methods": method, "seeds": 2}
    shiftproof.compare(root / "train.npz", out=tmp_path / "first", **options)
    (file,) = cache.glob("*.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE vectors SET seconds = 1000")
    results = shiftproof.compare(root / "train.npz", out=tmp_path / "second", **options)
    # Of the 60 images, 12 test, 4 validate, 4 calibrate and 40 train. With so few to calibrate
    # on, made-up junk sets the anomaly threshold.
    costs = [
        (run["train_seconds"] // 1000, (run["total_seconds"] + 500) // 1000)
        for run in results["runs"]
    ]
    assert costs == [(40, 40 if method == "wise" else 48 + JUNK)] * 2


@pytest.mark.slow
def test_a_method_that_edits_pixels_gets_them(root, tmp_path, reads):
    options = toys.QUICK | {"model": root / "dinov2", "method": f"{HEADS}+trivialaugment"}
    shiftproof.train(root / "train.npz", out=tmp_path / "model", **options)
    assert len(reads) > 100


@pytest.mark.slow
def test_corrupted_copies_are_not_kept(root, tmp_path, cache):
    options = toys.QUICK | {"model": root / "dinov2", "methods": "probe", "corrupted_images": 3}
    shiftproof.compare(root / "train.npz", out=tmp_path / "study", seeds=1, **options)
    (file,) = cache.glob("*.sqlite")
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT COUNT(*) FROM vectors").fetchone() == (60 + JUNK,)


@pytest.mark.slow
def test_a_users_own_network_is_not_cached(root, tmp_path, cache):
    options = toys.QUICK | {"model": toys.tiny_cnn, "pretrained": True, "method": "probe"}
    shiftproof.train(root / "train.npz", out=tmp_path / "model", **options)
    assert not cache.exists()


@pytest.mark.parametrize("last", [nn.Linear(32, 3), nn.Conv2d(32, 3, 1)], ids=["linear", "conv"])
def test_cached_outputs_are_the_networks_own(last):
    body = timm.create_model("test_resnet", num_classes=0, global_pool="")
    between = [nn.Conv2d(96, 32, 1), nn.Flatten() if isinstance(last, nn.Linear) else nn.ReLU()]
    network = nn.Sequential(body, *between, last, nn.Flatten())
    preprocessing = Preprocessing(Geometry(3, 8, 8), (0.4,) * 3, (0.2,) * 3)
    model = Classifier(
        nn.ModuleList([network]), Architecture("timm", "x"), preprocessing, toys.CLASSES
    )
    images = Pixels.of(toys.examples(5).images)
    cached = FrozenBackbone.of(model).outputs(model, images, features=True)
    torch.testing.assert_close(cached, compute_outputs(model, images, features=True))
