import gc

import pytest
import torch
from hypothesis import settings

from shiftproof.report import page
from shiftproof.training.trainer import Trainer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise walk all of PyTorch's objects again.


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIFTPROOF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def _short_reports():
    """For tests of many tiny studies, whose charts would take longer than their training."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "SECTIONS", page.SECTIONS[:1])
        yield


@pytest.fixture
def steps(monkeypatch):
    """The steps that train; those that only time the machine have a rate of zero."""
    taken, train_step = [], Trainer.train_step

    def counted(trainer, batch, step):
        taken.extend([step.index] * (trainer.recipe.lr > 0))
        return train_step(trainer, batch, step)

    monkeypatch.setattr(Trainer, "train_step", counted)
    return taken
