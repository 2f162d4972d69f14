"""θ₀: the pretrained network, with a head that already solves the task.

Every fine-tuning starts there. From a random head, the first steps would spoil the features
(Kumar et al. 2022), and an average with the start would mean nothing.
"""

import copy
import time
from collections.abc import Sequence

import torch
from torch import nn

from shiftproof.methods.base import Run
from shiftproof.models.classifier import Classifier
from shiftproof.models.heads import last_layer
from shiftproof.models.linear import fit_linear
from shiftproof.study.blueprint import Blueprint
from shiftproof.training.loop import Effort


def has_linear_head(network: nn.Module, run: Run) -> bool:
    if not any(isinstance(module, nn.Linear | nn.Conv2d) for module in network.modules()):
        return False
    layer, is_output = last_layer(network, run.inputs(torch.arange(1)))
    return is_output and layer.bias is not None


def solving_members(
    blueprint: Blueprint, model: Classifier, run: Run, *, refit: bool
) -> Sequence[nn.Module]:
    """Shared by the study's runs: copy them before any change.

    The head is a saved model's own if it has these classes, CLIP's from their names, and
    otherwise, or with `refit`, a linear probe.
    """
    stored = blueprint.start.stored
    is_own = stored is not None and stored.classes == blueprint.classes
    probes = refit or not (is_own or blueprint.text_head is not None)

    @torch.no_grad()
    def solve() -> tuple[list[nn.Module], Effort]:
        started = time.perf_counter()
        members = [model.laid_out(copy.deepcopy(n), run.device) for n in blueprint.as_loaded]
        for member in members if probes or not is_own else ():
            layer = last_layer(member, run.inputs(torch.arange(1)))[0]
            if probes:
                _, features = run.outputs(member, run.examples, features=True)
                assert features is not None
                labels = run.examples.labels
                weight, bias = fit_linear(features, labels, torch.ones(len(labels)))
            else:
                assert blueprint.text_head is not None
                weight, bias = blueprint.text_head, torch.zeros(len(blueprint.classes))
            assert layer.bias is not None
            layer.weight.copy_(weight.view_as(layer.weight))
            layer.bias.copy_(bias)
        return members, Effort(0, time.perf_counter() - started)

    key = ("first head", probes)
    members, run.findings.probes[key] = run.once(key, solve)
    return members
