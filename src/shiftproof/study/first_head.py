"""θ₀: the pretrained network, with a head that already solves the task.

Every fine-tuning starts there. From a random head, the first steps would spoil the features
(Kumar et al. 2022), and an average with the start would mean nothing.
"""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core.seeds import generator
from shiftproof.methods.base import Run
from shiftproof.models.heads import has_layers, last_layer
from shiftproof.models.linear import fit_linear
from shiftproof.study.blueprint import Blueprint
from shiftproof.training.loop import Effort

Place = Callable[[nn.Module], nn.Module]


def has_linear_head(network: nn.Module, run: Run) -> bool:
    if not has_layers(network):
        return False
    layer, is_output = last_layer(network, run.inputs(torch.arange(1)))
    return is_output and layer.bias is not None


@torch.no_grad()
def solving_member(
    blueprint: Blueprint, place: Place, run: Run, member: int, *, refit: bool, varied: bool
) -> nn.Module:
    """A new copy of one member, which `place` moves to the device.

    The head is a saved model's own if it has these classes, CLIP's from their names, and
    otherwise, or with `refit`, a linear probe. Members see the same batches and would stay alike,
    so a `varied` one's probe reads its own random half of the features.
    """
    origin = member % blueprint.start.members
    network = place(copy.deepcopy(blueprint.as_loaded[origin]))
    if refit or varied or not (blueprint.keeps_its_head or blueprint.text_head is not None):
        outputs = partial(run.outputs, network, run.examples, features=True)
        features = _shared(run, ("features", origin), outputs)[1]
        half = (run.seed, member) if varied else None
        probe = partial(_probe, features, run.examples.labels, half)
        weight, bias = _shared(run, ("head", origin, half), probe)
    elif blueprint.text_head is not None:
        weight, bias = blueprint.text_head, torch.zeros(len(blueprint.classes))
    else:
        return network
    layer = last_layer(network, run.inputs(torch.arange(1)))[0]
    layer.load_state_dict({"weight": weight.view(layer.weight.shape), "bias": bias})
    return network


def _probe(features: Tensor, labels: Tensor, half: tuple[int, int] | None) -> tuple[Tensor, Tensor]:
    read = torch.arange(features.shape[1])
    if half is not None:
        shuffle = torch.randperm(len(read), generator=generator(half[0], "features read", half[1]))
        read = shuffle[: (len(read) + 1) // 2]
    part, bias = fit_linear(features[:, read], labels, torch.ones(len(labels)))
    return part.new_zeros(len(part), features.shape[1]).index_copy(1, read, part), bias


def _shared(run: Run, key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
    """Done once in a study, and counted in the training time of each run."""

    def timed() -> tuple[Any, Effort]:
        started = time.perf_counter()
        return compute(), Effort(0, time.perf_counter() - started)

    result, run.findings.probes[key] = run.once(key, timed)
    return result
