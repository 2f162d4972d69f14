"""What a run shows on its own training images."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof import metrics
from shiftproof.claims.measures.measure import Measure
from shiftproof.claims.study import Finished
from shiftproof.core.batch import Batch, Step
from shiftproof.data.splits import stratified_part
from shiftproof.fitting.fit import accuracy_on
from shiftproof.fitting.learner import Learner
from shiftproof.methods.spec import parse_spec
from shiftproof.study.measure.sharpness import IMAGES, landscape_of
from shiftproof.study.storage.folder import RunFolder
from shiftproof.training.plain import summed_cross_entropy


def _top_eigenvalue(study: Finished, run: RunFolder) -> float:
    def compute() -> dict[str, Tensor]:
        train, model = study.runner.context.splits.train, study.model(run, folded=False)
        part = train.subset(stratified_part(train, IMAGES, "sharpness"))
        return {"top": torch.tensor(landscape_of(model, part, model.device).top_eigenvalues(1))}

    return study.kept(run, "sharpness", compute)["top"].item()


def _training_error(study: Finished, run: RunFolder) -> float:
    def compute() -> dict[str, Tensor]:
        accuracy = accuracy_on(study.model(run), study.runner.context.splits.train)
        return {"error": torch.tensor(1 - accuracy)}

    return study.kept(run, "training-error", compute)["error"].item()


class Forgetting:
    """Cross-entropy that counts how often each example goes from right to wrong.

    One that is never right counts as forgotten most (Toneva et al. 2019).
    """

    def __init__(self, examples: int) -> None:
        self._events = torch.zeros(examples)
        self._was_right, self._ever_right = torch.zeros(2, examples, dtype=torch.bool)

    def __call__(self, members: nn.ModuleList, batch: Batch, step: Step) -> Tensor:
        logits, rows = members[0](batch.inputs), batch.indices.cpu()
        right = logits.argmax(dim=1).eq(batch.targets.argmax(dim=1)).cpu()
        self._events[rows] += self._was_right[rows] & ~right
        self._was_right[rows] = right
        self._ever_right[rows] |= right
        return summed_cross_entropy([logits], batch.targets, batch.weights, batch.shard)

    @property
    def counts(self) -> Tensor:
        return torch.where(self._ever_right, self._events, self._events.max() + 1)


def agreement(title: str, signal: str, useful: str) -> Measure:
    """The AUROC with which the warm-up's `loss`, or `forgetting`, tells slow from fast examples."""

    def read(study: Finished, run: RunFolder) -> float | None:
        if study.record(run)["method"] != useful:
            return None
        found = study.kept(run, "agreement", lambda: _agreements(study, useful, run.seed))
        return found[signal].item()

    return Measure(title, read)


def _agreements(study: Finished, method: str, seed: int) -> dict[str, Tensor]:
    context = study.runner.context
    useful, plain = (Learner.of(context, parse_spec(name), seed) for name in (method, "erm"))
    useful.plan()
    speed, labels = useful.run.findings.speed, context.examples.labels
    assert speed is not None
    forgetting = Forgetting(len(labels))
    plain = replace(plain, seams=replace(plain.seams, objective=forgetting))
    plain.fit(context.examples, plain.recipe, [])
    losses = F.cross_entropy(speed.logits, labels, reduction="none")
    is_split = bool(speed.slow.any())
    return {
        name: torch.tensor(metrics.auroc(own[~speed.slow], own[speed.slow]) if is_split else 0.5)
        for name, own in (("loss", losses), ("forgetting", forgetting.counts))
    }


TRAINING_ERROR = Measure("Training error", _training_error)
SHARPNESS = Measure("λmax", _top_eigenvalue, in_points=False)
