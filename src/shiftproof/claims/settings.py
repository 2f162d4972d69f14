"""The data, networks and recipes that claims have in common."""

from dataclasses import replace
from typing import Any

from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.study import StudyConfig
from shiftproof.corruptions.catalogue import QUICK_SEVERITIES
from shiftproof.fitting.options import TrainingOptions

THOUSAND = Corrupted("main", 1000, QUICK_SEVERITIES)
WHOLE = Corrupted("main", 10_000)
ON_A_GPU = Corrupted("main", 2000)  # As many as stay in memory, so that each is corrupted once.


def small_study(name: str, model: str = "tiny-cnn", **training: Any) -> StudyConfig:
    return StudyConfig(name=name, data="cifar10", training=TrainingOptions(model=model, **training))


def varied(study: StudyConfig, name: str, **training: Any) -> StudyConfig:
    return replace(study, name=name, training=replace(study.training, **training))


def paper_study(
    name: str, data: str, schedule: str, model: str = "cifar-resnet18", epochs: int = 200
) -> StudyConfig:
    """The papers' common recipe for small images."""
    training = TrainingOptions(
        model=model, epochs=epochs, batch_size=128, lr=0.1, weight_decay=5e-4, flip=True
    )
    recipe = {"schedule": schedule, "nesterov": False, "shift": 4}
    return StudyConfig(name=name, data=data, training=training, recipe=recipe)


def on_a_gpu(time: str) -> str:
    return f"{time} on a GPU (not measured)"
