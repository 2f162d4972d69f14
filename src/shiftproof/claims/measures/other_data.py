"""Saved models on other data: as anomalies, and as a new task for their features."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof import metrics
from shiftproof.claims.measures.measure import Answers, Measure, answers
from shiftproof.claims.study import Finished
from shiftproof.core.set_names import TEST
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.sources import open_evaluation_set
from shiftproof.data.storage import default_root
from shiftproof.evaluation.logits import compute_outputs
from shiftproof.models.abstention import anomaly_scores
from shiftproof.models.classifier import pool
from shiftproof.models.linear import fit_linear
from shiftproof.study.measure.ensembles import spread_over
from shiftproof.study.storage.folder import RunFolder

_ANOMALIES = 2000


def anomalies_in(data: str, root: Path | None) -> str:
    """NAME-test-2000.npz in the data root stands in for the whole set, and saves its download."""
    sample = (root or default_root()) / f"{data}-test-{_ANOMALIES}.npz"
    return str(sample) if sample.is_file() else data


def evenly_spaced(images: Pixels, most: int) -> Pixels:
    return images.subset(spread_over(len(images), most))


def auroc_of(
    title: str, data: str, name: str, scores: Callable[[Finished, RunFolder, Pixels], Tensor]
) -> Measure:
    """How well `scores` tell 2,000 images of `data` from as many test images."""

    def read(study: Finished, run: RunFolder) -> float:
        def compute() -> dict[str, Tensor]:
            others = _read(study, anomalies_in(data, study.place.data_root), labelled=False)
            sides = (study.runner.sets.images[TEST].images, others.images)
            found = (scores(study, run, evenly_spaced(side, _ANOMALIES)) for side in sides)
            return {"auroc": torch.tensor(metrics.auroc(*found))}

        return study.kept(run, f"anomalies-{data}-{name}", compute)["auroc"].item()

    return Measure(title, read, needs=lambda root: {anomalies_in(data, root): False})


def anomaly_auroc(title: str, data: str, score: str | None = None) -> Measure:
    """Without a `score`, by the one that the model abstains on."""

    def scores(study: Finished, run: RunFolder, images: Pixels) -> Tensor:
        model = study.model(run)
        outputs = compute_outputs(model, images)
        said = pool(outputs["logits"], model.temperature)
        return anomaly_scores(score or model.thresholds.anomaly_score, outputs, said)

    return auroc_of(title, data, str(score), scores)


def transfer(title: str, source: str, targets: Sequence[str], images: int) -> Measure:
    """A linear probe on the frozen features of every other image of `source`, tested on `targets`.

    `images` is the most to take of each. If `source` is a target too, its other half is tested.
    """

    def read(study: Finished, run: RunFolder) -> Answers:
        def part(data: str, classes: Sequence[str] | None = None) -> ImageSet:
            return _read(study, data, most=images, classes=classes)

        whole = part(source)
        train, rest = (whole.subset(range(first, len(whole), 2)) for first in (0, 1))
        tests = {data: rest if data == source else part(data, whole.classes) for data in targets}

        def compute() -> dict[str, Tensor]:
            model = study.model(run)

            def features(part: ImageSet) -> Tensor:
                return compute_outputs(model, part.images, features=True)["features"].double()

            head = fit_linear(features(train), train.known_labels, torch.ones(len(train)))
            return {
                data: F.linear(features(test), *head).argmax(dim=1) == test.known_labels
                for data, test in tests.items()
            }

        correct = study.kept(run, "-".join(("probe", source, *targets, str(images))), compute)
        return {data: answers(data, test, correct[data])[data] for data, test in tests.items()}

    return Measure(title, read, needs=lambda root: dict.fromkeys([source, *targets], True))


def _read(
    study: Finished,
    data: str,
    *,
    labelled: bool = True,
    most: int | None = None,
    classes: Sequence[str] | None = None,
) -> ImageSet:
    def read() -> ImageSet:
        source = open_evaluation_set(data, reading=study.place.reading, labelled=labelled)
        geometry = study.runner.context.factory.geometry
        return (source.part(most) if most else source).read(geometry, classes)

    return study.shared((data, labelled, most), read)
