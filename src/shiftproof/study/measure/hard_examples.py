"""What a study keeps of a run's fast and slow training images, and of labels that look wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core import files
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import Splits
from shiftproof.evaluation.logits import Compute, compute_outputs
from shiftproof.evaluation.suspects import FILE, suspects, write_suspects
from shiftproof.methods.findings import LearningSpeed
from shiftproof.models.classifier import Classifier, pool
from shiftproof.study.storage.folder import RunFolder, StudyFolder, pictures_of
from shiftproof.study.storage.thumbnails import save_picture

_CLASSES_SHOWN = 20
_EXAMPLES_SHOWN = 6
_SUSPECTS_SHOWN = 12
_FILE_UP_TO_0_2 = "wrong-labels.csv"


def save_hard_examples(
    folder: StudyFolder,
    run: RunFolder,
    speed: LearningSpeed,
    model: Classifier,
    train: ImageSet,
    unseen_error: float,
    fold: int | None,
    compute: Compute = compute_outputs,
) -> None:
    """`unseen_error` is the finished model's, on validation images."""
    labels = train.known_labels

    def picture(index: int) -> str:
        place = folder.picture(pictures_of("train", fold), index)
        save_picture(folder.path / place, train.images[index])
        return place

    losses = F.cross_entropy(speed.logits, labels, reduction="none")
    classes = []
    for label in range(len(train.classes)):
        inside = labels == label
        shown = _EXAMPLES_SHOWN if label < _CLASSES_SHOWN else 0
        classes.append(
            {
                "n": int(inside.sum()),
                "fast": int((~speed.slow[inside]).sum()),
                "slow": int(speed.slow[inside].sum()),
                "stressed": int(speed.stressed[inside].sum()),
                "unsplit": speed.unsplit.get(label),
                "fast_pictures": list(map(picture, _typical(inside & ~speed.slow, losses, shown))),
                "slow_pictures": list(map(picture, _typical(inside & speed.slow, losses, shown))),
            }
        )

    finished = pool(compute(model, train.images)["logits"])
    rows = likely_wrong(opinion(speed.logits, finished, labels, unseen_error), train)
    _write(run, rows)
    pictured = [row | {"picture": picture(row["index"])} for row in rows[:_SUSPECTS_SHOWN]]
    found = {"file": FILE, "wrong_labels": len(rows), "suspects": pictured}
    run.write_note("pace", {"epoch": speed.epoch, "classes": classes, **found})


def save_suspects(run: RunFolder, model: Classifier, splits: Splits, compute: Compute) -> None:
    """The labels that a finished model doubts. Test labels are not for it to correct."""
    sets = list(filter(len, (splits.train, splits.validation, splits.calibration)))
    said = torch.cat([pool(compute(model, each.images)["logits"]).exp() for each in sets])
    _write(run, likely_wrong(said, *sets))


def _write(run: RunFolder, rows: Sequence[Mapping[str, Any]]) -> None:
    write_suspects(run.path, ((row["path"], row["label"], row["suggested"]) for row in rows))


def opinion(warm_up: Tensor, finished: Tensor, labels: Tensor, unseen_error: float) -> Tensor:
    """Probabilities (N, K) from a mean of the two networks' logits on the training images.

    The finished model knows more, but its vote shrinks as it learns the labels by heart: from
    half where it errs as often on them as on unseen images, to nothing where it never does.
    """
    error = finished.argmax(dim=1).ne(labels).double().mean().item()
    vote = 0.5 if error >= unseen_error else 0.5 * error / unseen_error
    return warm_up.lerp(finished, vote).softmax(dim=1)


def likely_wrong(probabilities: Tensor, *sets: ImageSet) -> list[dict[str, Any]]:
    """The images for which another class is likelier than the label, the most suspect first."""
    names = [name for each in sets for name in each.names]
    labels, classes = torch.cat([each.known_labels for each in sets]), sets[0].classes
    own = probabilities.gather(1, labels[:, None])[:, 0]
    top, suggested = probabilities.max(dim=1)
    return [
        {
            "index": index,
            "path": names[index],
            "label": classes[labels[index]],
            "suggested": classes[suggested[index]],
            "suggested_probability": round(float(top[index]), 4),
            "label_probability": round(float(own[index]), 4),
        }
        for index in suspects(probabilities, labels).tolist()
    ]


def first_hard_examples(
    folder: StudyFolder, runs: Sequence[Mapping[str, Any]]
) -> dict[str, Any] | None:
    """That of the first run which has one, so that more seeds or methods do not change it."""
    for record in runs:
        run = folder.run(record["method"], record["seed"])
        if (speed := run.read_note("pace")) is not None:
            origin = {"method": record["method"], "seed": record["seed"]}
            return origin | {"file": _FILE_UP_TO_0_2} | speed
    return None


def publish_suspects(folder: StudyFolder, runs: Sequence[Mapping[str, Any]]) -> None:
    """Copy the first list of `useful`, or else of any run, to beside the report."""
    made = [folder.run(record["method"], record["seed"]) for record in runs]
    made.sort(key=lambda run: run.read_note("pace") is None)
    for name in (FILE, _FILE_UP_TO_0_2):
        lists = [(run.path / name).read_bytes() for run in made if (run.path / name).is_file()]
        copy = folder.path / name
        # A copy that was changed stays: the user may be ticking its rows off.
        if lists and (not copy.exists() or copy.read_bytes() in lists[1:]):
            files.write_bytes(copy, lists[0])


def _typical(chosen: Tensor, losses: Tensor, count: int) -> list[int]:
    """Evenly spaced by loss, so that the pictures show the whole cluster and not its extremes."""
    inside = chosen.nonzero().flatten()
    ranked, count = inside[losses[inside].argsort(stable=True)], min(count, len(inside))
    return ranked[((torch.arange(count) + 0.5) * len(inside) / max(count, 1)).long()].tolist()
