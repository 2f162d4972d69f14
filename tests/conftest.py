"""Fixtures import PyTorch themselves, which spares the process that only deals out the tests."""

import gc

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector would walk all of PyTorch's objects again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIFTPROOF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="module")
def _short_reports():
    """For tests of many tiny studies, whose charts would take longer than their training."""
    from shiftproof.report import page

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "SECTIONS", page.SECTIONS[:1])
        yield


@pytest.fixture(scope="module")
def _blank_charts():
    """For tests that read a report's text. Every section is made, but no chart is drawn."""

    def blank(figure, file, **options):
        file.write('<svg viewBox="0 0 1 1"/>')

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", blank)
        yield


@pytest.fixture
def _only_fog(monkeypatch):
    """`corruptions="quick"` then gives 3 corrupted sets in place of 45."""
    monkeypatch.setattr("shiftproof.study.prepare.eval_sets.MAIN", ("fog",))


@pytest.fixture
def _timm_without_weights(monkeypatch, tmp_path):
    """A pretrained timm network keeps its random weights, and nothing asks the hub."""
    monkeypatch.setattr("shiftproof.models.timm_networks.fetched", lambda *_: tmp_path / "weights")
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)


@pytest.fixture
def steps(monkeypatch):
    """The steps that train; those that only time the machine have a rate of zero."""
    from shiftproof.training.trainer import Trainer

    taken, train_step = [], Trainer.train_step

    def counted(trainer, batch, step):
        taken.extend([step.index] * (trainer.recipe.lr > 0))
        return train_step(trainer, batch, step)

    monkeypatch.setattr(Trainer, "train_step", counted)
    return taken
