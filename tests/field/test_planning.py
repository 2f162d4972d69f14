"""Which members, and how many images."""

import pytest
import torch

from shiftproof.core.progress import Progress
from shiftproof.field.members import loader, planning
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import Plan, Workload
from shiftproof.field.options import AutoOptions
from shiftproof.models.hugging_face import downloads
from shiftproof.training.hardware import Hardware


def loader_of(**options):
    hardware = Hardware(torch.device("cpu"), "float32")
    return Loader((3, 300, 400), hardware, Progress(False), AutoOptions(**options))


def test_the_budget_thins_the_images_but_keeps_enough():
    work = Workload(training=5000, field=800, classes=4, budget=10)
    assert work.plan(["a"], 0.05, []) == Plan(["a"], notes=[])
    thinned = work.plan(["a"], 0.5, [])  # 420 s for the backbones
    assert (thinned.training_images, thinned.field_images) == (560, 280)
    assert "560 of the 5,000 training images" in thinned.notes[0]
    assert "--budget 70 " in thinned.notes[0]
    over = work.plan(["a"], 5, [])
    assert (over.training_images, over.field_images) == (200, 100)
    assert "over the budget" in over.notes[0]


def test_without_a_budget_the_machine_is_not_timed():
    plan = loader_of().plan(Workload(400, 315, 4, 10), read=None)
    assert (plan.backbones, plan.training_images) == ([x.name for x in planning.BEST], None)
    assert plan.field_images >= 315


def test_with_a_budget_a_slow_machine_leaves_out_a_backbone(monkeypatch):
    monkeypatch.setattr(Loader, "load", lambda _, names: names)
    monkeypatch.setattr(Loader, "cost", lambda *_: 1)
    monkeypatch.setattr(loader, "_seconds", lambda *_: 0.35)  # 300 images take 105 s for each 1.
    plan = loader_of(budget=10).plan(Workload(400, 315, 4, 10), read=None)
    assert plan.backbones == [planning.SIGLIP.name, planning.DINO.name]
    assert "leaves out ConvNeXt. With --budget 28," in plan.notes[0]


def test_a_failed_download_stops_with_its_cause(monkeypatch):
    def refuse(*_, **__):
        raise OSError("429 Too Many Requests")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(downloads.DownloadError, match="429"):
        (own := loader_of()).load(own.plan(Workload(400, 315, 4, 10), read=None).backbones)


@pytest.mark.parametrize(
    ("budget", "seconds", "steps"), [(10, 0.5, 150), (40, 0.5, 600), (10, 3, 0)]
)
def test_the_trained_member_takes_its_share_of_the_budget_or_stays_out(budget, seconds, steps):
    assert planning.training_steps(budget, seconds) == steps
