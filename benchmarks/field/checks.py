"""Wrong training labels, and batches that differ from the field."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision.transforms.v2.functional import gaussian_blur

from benchmarks.field.shift import Shift
from shiftproof.core.seeds import generator
from shiftproof.data.units import one_of_each
from shiftproof.field.members.extraction import extract
from shiftproof.field.results import drift

_FLIPPED, _BATCH = 0.08, 100
_CHANGES = {
    "unchanged": lambda images: images,
    "darkened": lambda images: 0.6 * images,
    "blurred": lambda images: gaussian_blur(images, 9, 1.5),
    "tinted": lambda images: images * torch.tensor([1.0, 0.9, 0.75]).view(3, 1, 1),
}


def suspects(shift: Shift, draw: int) -> Iterator[dict]:
    """The share of flips among as many top suspects. It needs `pip install cleanlab`."""
    from cleanlab.classification import CleanLearning

    outcome, draws = shift.outcome, generator(draw, "flips")
    knowing, classes = outcome.posed.knowing, len(shift.classes)
    labels = knowing.train.known_labels.clone()
    flipped = torch.randperm(len(labels), generator=draws)[: round(_FLIPPED * len(labels))]
    labels[flipped] = (
        labels[flipped] + torch.randint(1, classes, flipped.shape, generator=draws)
    ) % classes
    knowing = replace(knowing, train=replace(knowing.train, labels=labels))
    found = replace(outcome, posed=replace(outcome.posed, knowing=knowing)).suspects()
    rankings = {"auto": [each.row for each in found if not each.in_field]}
    parts = extract(knowing.members[:3], {"": knowing.train.images}, knowing.inputs.progress)[""]
    features, folds = (
        np.hstack([each.values for each in parts]),
        min(5, int(labels.bincount().min())),
    )
    for name, steps in (
        ("cleanlab", []),
        ("cleanlab, on standardised features", [StandardScaler()]),
    ):
        learner = CleanLearning(
            make_pipeline(*steps, LogisticRegression(max_iter=200)),
            cv_n_folds=folds,
            seed=draw,
            find_label_issues_kwargs={"n_jobs": 1},
        )
        rankings[name] = learner.find_label_issues(features, labels.numpy())[
            "label_quality"
        ].argsort()
    for name, ranking in rankings.items():
        yield {"finder": name, "flips": np.isin(flipped, ranking[: len(flipped)]).mean().item()}


def batches(shift: Shift, draw: int) -> Iterator[dict]:
    """A changed batch keeps its features here, so only its looks can give it away."""
    (given, scored), features = shift.halves(draw), F.normalize(shift.problem.pooled_features)
    rows, batch = (x[one_of_each(shift.problem.units[x])] for x in (given, scored[:_BATCH]))
    looks = _looks(shift)
    for name in _CHANGES:
        found = drift.drift(
            (features[rows], looks["unchanged"][rows]), (features[batch], looks[name][batch])
        )
        yield {"batch": name, "flagged": found.differs}


@lru_cache(maxsize=1)
def _looks(shift: Shift) -> dict[str, torch.Tensor]:
    images = shift.outcome.field.images.images
    return {
        name: drift.looks_of(
            images.edited(lambda x, _, change=change: change(x.float()).round().byte())
        )
        for name, change in _CHANGES.items()
    }
