"""FoRDE as a method: an ensemble with another objective."""

from dataclasses import dataclass, replace

from torch import Tensor, nn

from shiftproof.core.batch import Batch, Step
from shiftproof.methods.base import Parts, RunContext
from shiftproof.methods.ensemble import Ensemble
from shiftproof.methods.forde.objective import Settings, forde_loss
from shiftproof.training.plain import cross_entropy

_ONCE_IN = 128  # examples


@dataclass(frozen=True, kw_only=True)
class FoRDE(Settings, Ensemble):
    """A pass over a few examples is mostly overhead, so small batches save theirs up.

    Attributes:
        every: Repel on one step in this many, that many times as hard and on that many times the
            default share. It is once in 128 examples, or 1 with `exact` or `share`.
    """

    name = "forde"
    summary = (
        "Trains several networks, pushes each to rely on other features of the image than the "
        "rest, and averages their predictions."
    )

    every: int | None = None

    def __post_init__(self) -> None:
        Ensemble.__post_init__(self)
        Settings.__post_init__(self)
        self.require("every", self.every is None or self.every >= 1, "at least 1")

    def parts(self, run: RunContext) -> Parts:
        example = run.example()
        metric = self.metric(run.spectrum)
        on_each_step = self.exact or self.share
        every = self.every or (1 if on_each_step else max(1, _ONCE_IN // run.batch_size))
        settings = replace(self, share=self.share or min(1.0, every * self.part))

        def objective(members: nn.ModuleList, batch: Batch, step: Step) -> Tensor:
            if step.index % every:
                return cross_entropy(members, batch, step)
            return forde_loss(
                members,
                batch.inputs,
                batch.targets,
                batch.weights,
                settings=settings,
                metric=metric,
                channels=example.shape[1],
                shard=batch.shard,
                steps=every,
            )

        return Parts(objective=objective)
