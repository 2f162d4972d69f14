"""A tiny field job: images with a colour cast, backbones, and features that need no network."""

import csv
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from toys import CLASSES, coloured

from shiftproof.features.cache import Features
from shiftproof.field.head.training import Training
from shiftproof.field.labelling.answers import UNLABELLED, Answers, followed
from shiftproof.field.solving.problem import Knowledge, Problem
from shiftproof.field.solving.validation import WORTH

QUIET = {"device": "cpu", "precision": "float32", "progress": False}
FROZEN = QUIET | {"fine_tune": False}


def write_field(folder, count, seed=1, **options):
    """A flat folder of reddened images. Returns each file's class, by its name."""
    folder.mkdir(parents=True, exist_ok=True)
    images, labels = coloured(count, seed, noise=100, **options)
    images[..., 0] += 70
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{seed}-{index}.png")
    return {f"{seed}-{index}.png": CLASSES[label] for index, label in enumerate(labels)}


def listed(folder):
    with (folder / "to-label.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def answer(folder, truth, file, rows):
    """Save the list as `file`, with these `rows` filled in."""
    with file.open("w", newline="") as out:
        writer = csv.writer(out)
        writer.writerow(["path", "label"])
        for index, row in enumerate(listed(folder)):
            writer.writerow([row["path"], truth[Path(row["path"]).name] * (index in rows)])
    return file


def next_labels(folder, truth, count):
    """The answers to the first open rows."""
    paths = [row["path"] for row in listed(folder) if not row["label"]][:count]
    return {path: truth[Path(path).name] for path in paths}


def answers_of(labels, given, units=None, chosen=()):
    """The `given` rows have their `labels`, or as a number, so many from the top."""
    rows = torch.arange(len(labels))
    is_given = torch.isin(
        rows, torch.tensor([*(range(given) if isinstance(given, int) else given)])
    )
    codes, units = labels.where(is_given, UNLABELLED), rows if units is None else units
    reached = followed(is_given.numpy(), np.isin(rows, chosen))
    return Answers(codes, codes, units, rows, reached, rows, worth=WORTH)


class Blobs:
    """Gaussian classes in the features of some backbones, and a shift of all of them."""

    def __init__(self, seed=0, classes=3, widths=(12, 8), noise=0.8, shift=1.0):
        self.draws, self.widths, self.noise = torch.Generator().manual_seed(seed), widths, noise
        self.means = torch.randn(classes, sum(widths), generator=self.draws) / 2
        self.shift = shift * torch.randn(sum(widths), generator=self.draws)

    def draw(self, count, shifted=False, mix=None):
        mix = torch.tensor(mix) if mix else torch.ones(len(self.means))
        labels = torch.multinomial(mix, count, replacement=True, generator=self.draws)
        noise = self.noise * torch.randn(count, len(self.shift), generator=self.draws)
        return (self.means[labels] + noise + shifted * self.shift + 2) / 10, labels

    def training(self, features, labels, texts=None):
        parts = [Features(np.asarray(own), 0) for own in features.split(self.widths, dim=1)]
        return Training.of(parts, labels, len(self.means), texts or [None] * len(parts))

    def problem(self, field, *, images=120, mix=None, units=None, texts=None, **options):
        features, labels = self.draw(images, mix=mix)
        training, rows = self.training(features, labels, texts), torch.arange(len(field))
        known = Knowledge(training, features, labels, torch.arange(images), labels >= 0)
        units, members = rows if units is None else units, options.pop("members", known.everyone)
        return Problem(known, field.split(self.widths, dim=1), rows, units, members, **options)


def assess(problem, solution, features):
    """What the finished model would say of new images."""
    features = features[:, problem.knowledge.training.columns(problem.members)]
    distances = 1 - (F.normalize(features) @ solution.references.features.T).amax(dim=1)
    return solution.thresholds.assess(solution.head(features).log_softmax(dim=1), distances)


def accuracy(scores, labels):
    return (scores.argmax(dim=1) == labels).double().mean().item()
