"""θ₀: the pretrained network, with a head that already solves the task.

Every fine-tuning starts there. From a random head, the first steps would spoil the features
(Kumar et al. 2022), and an average with the start would mean nothing.
"""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from shiftproof.core.seeds import generator
from shiftproof.fitting.plain_training import PlainTraining
from shiftproof.methods.base import RunContext
from shiftproof.models.heads import last_layer
from shiftproof.models.linear import fit_linear
from shiftproof.training.loop import Effort

FOLDER = "first-heads"


@dataclass(frozen=True)
class FirstHeads:
    """`cached` gives the training images' features."""

    plain: PlainTraining
    run: RunContext
    cached: Callable[[], Tensor] | None = None

    @torch.no_grad()
    def member(self, member: int, *, refit: bool, varied: bool) -> nn.Module:
        """A new copy of one member.

        The head is a saved model's own if it has these classes, CLIP's from their names, and
        otherwise, or with `refit`, a linear probe. Members see the same batches and would stay
        alike, so a `varied` one's probe reads its own random half of the features.
        """
        factory, run = self.plain.context.factory, self.run
        origin = member % factory.start.members
        network = self.plain.place(copy.deepcopy(factory.as_loaded[origin]))
        learning = self.plain.learning_part(network)
        if refit or varied or not (factory.keeps_its_head or factory.text_head is not None):
            if self.cached:
                features = self.cached()
            else:
                (features,) = self._once(f"features-{origin}", partial(_features, run, learning))
            half = (run.seed, member) if varied else None
            name = f"head-{origin}" + f"-{run.seed}-{member}" * varied
            weight, bias = self._once(name, partial(_probe, features, run.examples.labels, half))
        elif factory.text_head is not None:
            weight, bias = factory.text_head, torch.zeros(len(factory.classes))
        else:
            return network
        layer = last_layer(learning, run.example())[0]
        layer.load_state_dict({"weight": weight.view(layer.weight.shape), "bias": bias})
        return network

    def _once(self, name: str, compute: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """Done once in a study, and counted in the training time of each run."""
        name += f"-blocks-{self.run.blocks}" * bool(self.run.blocks)
        checkpoint = self.plain.context.checkpoints / FOLDER / name

        def timed() -> tuple[Sequence[Tensor], Effort]:
            if (saved := checkpoint.read()) is not None:
                seconds = float(saved.pop("seconds"))
                self.plain.shared_work.saved_seconds += seconds
                return [saved[key] for key in sorted(saved)], Effort(0, seconds)
            started = time.perf_counter()
            tensors = compute()
            seconds = time.perf_counter() - started
            numbered = {str(index): tensor for index, tensor in enumerate(tensors)}
            checkpoint.write(numbered | {"seconds": torch.tensor(seconds)})
            return tensors, Effort(0, seconds)

        tensors, self.run.findings.extra_fits[name] = self.plain.shared_work(name, timed)
        return tensors


def _features(run: RunContext, network: nn.Module) -> list[Tensor]:
    features = run.outputs(network, run.examples, features=True)[1]
    assert features is not None
    return [features]


def _probe(features: Tensor, labels: Tensor, half: tuple[int, int] | None) -> tuple[Tensor, Tensor]:
    read = torch.arange(features.shape[1])
    if half is not None:
        shuffle = torch.randperm(len(read), generator=generator(half[0], "features read", half[1]))
        read = shuffle[: (len(read) + 1) // 2]
    part, bias = fit_linear(features[:, read], labels, torch.ones(len(labels)))
    return part.new_zeros(len(part), features.shape[1]).index_copy(1, read, part), bias
