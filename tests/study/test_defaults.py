from dataclasses import replace

import hub_toys
import pytest
import torch
import toys
import transformers
from PIL import Image
from torch import nn

from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.fitting import defaults
from shiftproof.fitting.options import TrainingOptions


@pytest.fixture(scope="module")
def best(tmp_path_factory):
    """Stands in for the default backbone. It crops the middle half."""
    folder = hub_toys.save_vision_model(tmp_path_factory.mktemp("best"))
    settings = {"size": {"shortest_edge": 224}, "crop_pct": 0.5, "resample": Image.BICUBIC}
    transformers.ConvNextImageProcessor(**settings).save_pretrained(folder)
    return f"hf:{folder}"


@pytest.mark.parametrize(
    ("options", "shape", "device", "name", "geometry"),
    [
        ({}, (1, 28, 28), "cpu", "quick-cnn", Geometry(1, 28, 28)),
        ({"pretrained": False}, (3, 3000, 4000), "cpu", "quick-cnn", Geometry(3, 55, 74)),
        ({}, (3, 32, 32), "cuda", "cifar-resnet18", Geometry(3, 32, 32)),
        ({"pretrained": False}, (3, 500, 500), "cuda", "resnet18", Geometry(3, 224, 224)),
        ({"size": 40, "pretrained": False}, (3, 300, 400), "cpu", "quick-cnn", Geometry(3, 40, 40)),
        ({"model": "deit_tiny_patch16_224"}, (1, 28, 28), "cpu", None, Geometry(1, 224, 224)),
        ({}, (3, 500, 500), "cuda", "best", Geometry(3, 224, 224, 0.5, "bicubic")),
        ({"pretrained": True}, (1, 28, 28), "cpu", "best", Geometry(3, 112, 112, 0.5, "bicubic")),
        (
            {"model": "resnet18.a1_in1k"},
            (3, 500, 500),
            "cpu",
            None,
            Geometry(3, 224, 224, 0.95, "bicubic"),
        ),
    ],
)
def test_the_model_and_size_suit_the_data_and_the_device(
    options, shape, device, name, geometry, best, monkeypatch
):
    monkeypatch.setattr(defaults, "BEST", best)
    options, device = TrainingOptions(**options), torch.device(device)
    start = defaults.choose_start(options, shape, device)
    assert start.name == (best if name == "best" else name or options.model)
    assert defaults.choose_geometry(options, start, shape, device) == geometry


def recipe(network, colour=True, pretrained=False, name="tiny", **options):
    return defaults.choose_recipe(
        TrainingOptions(**options),
        network,
        Geometry(3, 32, 32),
        name=name,
        pretrained=pretrained,
        images=45_000,
        colour=colour,
        device=toys.CPU,
    )


@pytest.mark.parametrize(
    ("options", "lr", "clip"),
    [
        ({"batch_size": 16}, 1e-5, 1),
        ({"batch_size": 64}, 2e-5, 1),
        ({"batch_size": 512}, 3e-5, 1),
    ],
)
def test_fine_tuning_is_clipped_and_gentler_in_small_batches(options, lr, clip):
    found = recipe(nn.Linear(2, 2), pretrained=True, **options)
    assert (found.lr, found.clip) == (pytest.approx(lr), clip)


def test_only_a_new_network_with_batch_norm_gets_sgd():
    assert recipe(toys.tiny_cnn()).optimizer == "sgd"
    assert recipe(toys.tiny_cnn(), pretrained=True).optimizer == "adamw"
    assert recipe(nn.Linear(2, 2)).optimizer == "adamw"


def test_only_the_networks_made_for_it_get_muon_and_typed_options_stand():
    quick = recipe(toys.tiny_cnn(), name="quick-cnn")
    assert (quick.optimizer, quick.epochs, quick.lr, quick.alternates) == ("muon", 12, 0.2, True)
    typed = recipe(toys.tiny_cnn(), name="quick-cnn", epochs=3, lr=0.5)
    assert (typed.epochs, typed.lr) == (3, 0.5)
    assert recipe(toys.tiny_cnn(), name="quick-cnn", pretrained=True).optimizer == "adamw"


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("fifths", {59: 1, 60: 0.2, 119: 0.2, 120: 0.04, 160: 0.008, 199: 0.008}),
        ("to-a-hundredth", {99: 1, 139.5: 0.505, 180: 0.01}),
        ("cosine", {-0.5: 0, 99.5: 0.5, 199.5: 0}),
    ],
)
def test_the_papers_schedules_over_200_epochs(schedule, shares):
    own = replace(recipe(toys.tiny_cnn(), lr=1), schedule=schedule)
    assert {epoch: own.rate_at(epoch, 200) for epoch in shares} == pytest.approx(shares)


def test_grey_images_are_mirrored_only_on_request():
    network = toys.tiny_cnn()
    assert recipe(network).flip
    assert not recipe(network, colour=False).flip
    assert recipe(network, colour=False, flip=True).flip


@pytest.fixture
def now(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr("shiftproof.core.progress.time.monotonic", lambda: seconds[0])
    return seconds


def test_the_time_left_covers_all_tasks_and_follows_the_real_pace(now):
    progress = Progress(visible=False)
    progress.expect(1800)
    with progress.task("first", 10, seconds=1200) as advance:
        now[0] = 1205  # Half of the first task took twice its estimate.
        advance(5)
        assert progress.time_left() == "about 40 min left"


def test_a_slow_first_step_does_not_turn_minutes_into_hours(now):
    progress = Progress(visible=False)
    progress.expect(601)
    with progress.task("first", 100, seconds=100) as advance:
        now[0] = 31  # Half a minute late, against a tenth of ten minutes: half as long again.
        advance(1)
        assert progress.time_left() == "about 15 min left"


def test_steps_from_a_checkpoint_do_not_count_for_the_pace(now):
    progress = Progress(visible=False)
    progress.expect(1200)
    with progress.task("resumed", 10, seconds=1200) as advance:
        advance(5)
        now[0] = 120
        advance(1)
        assert progress.time_left() == "about 8 min left"
