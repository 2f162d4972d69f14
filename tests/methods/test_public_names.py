import importlib
import inspect
import math
import pkgutil

import pytest
import torch

from shiftproof import methods
from shiftproof.methods.repulsive import repulsive_penalty

# Each public name, and the arguments that may be given by position.
PUBLIC = {
    "anchor.Anchored": "network references",
    "anchor.load": "path build",
    "anchor.uncertainty": "model images",
    "augmix.augmix": "images generator",
    "balance.balanced_weights": "labels",
    "cutmix.cutmix": "images targets",
    "dfr.refit_last_layer": "layer features labels groups",
    "eiil.infer_groups": "logits labels",
    "forde.FoRDELoss": "training_inputs",
    "forde.repulsion": "gradients eigenvalues eigenvectors",
    "groupdro.GroupDROLoss": "groups",
    "irm.irm_penalty": "logits targets groups",
    "jtt.jtt_weights": "logits labels",
    "merging.accuracy_under_shift": "p",
    "merging.average": "states",
    "merging.interpolate": "state_a state_b alpha",
    "mixup.mixup": "inputs targets",
    "repulsive.repulsive_penalty": "points",
    "sam.sam_backward": "model compute_loss",
    "trivialaugment.trivial_augment": "images generator",
    "useful.RepeatSampler": "weights",
    "useful.slow_examples": "logits labels",
    "useful.useful_weights": "logits labels",
}


def test_public_names_and_their_positional_arguments_stay():
    found = {}
    for entry in pkgutil.iter_modules(methods.__path__):
        module = importlib.import_module(f"{methods.__name__}.{entry.name}")
        for name in getattr(module, "__all__", ()):
            arguments = inspect.signature(getattr(module, name)).parameters.values()
            positional = [one.name for one in arguments if one.kind is not one.KEYWORD_ONLY]
            found[f"{entry.name}.{name}"] = " ".join(positional)
    assert found == PUBLIC
    assert set(methods.__all__) == {name.partition(".")[0] for name in PUBLIC}


def test_the_repulsive_penalty_of_two_members():
    # The median of the distances 0 and q is q / 2, so the kernel between the two is exp(−2 ln 2).
    assert repulsive_penalty(torch.randn(2, 5, 3)).item() == pytest.approx(2 * math.log(1.25) / 5)
