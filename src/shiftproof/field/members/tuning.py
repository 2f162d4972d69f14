"""The trained member, for images that the frozen ones cannot tell apart.

Its start trains on the training images. From there three networks go on, each without one fold of
the field's labels. The member is their soup, and each label is scored by the one that never saw it.
"""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core import formats
from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.seeds import global_seed
from shiftproof.core.text import duration
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import DIGEST_BYTES, Pixels
from shiftproof.features.backbones import Frozen
from shiftproof.field.labelling.answers import Answers
from shiftproof.field.members import planning, recipe
from shiftproof.field.members.recipe import Lesson
from shiftproof.methods.merging import average
from shiftproof.models.backbone import Backbone
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.readouts import LOGITS
from shiftproof.models.start import Start
from shiftproof.training.hardware import Hardware

FOLDS, FORMAT = 3, 1
_RATE_ON_LABELS = 0.7
_NEWS_TO_TRAIN = 5  # labels of one network; fewer are left to the head.
_SEEN, _LABELS = "seen", "labels"

State = Mapping[str, Tensor]


@dataclass(frozen=True, eq=False)
class Network:
    """`labels` has the class of each field image that it has met, by the image's digest."""

    state: State
    labels: Mapping[bytes, int] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> "Network | None":
        """None if it is missing or damaged, and so must be trained."""
        try:
            state = formats.read_tensors(file, FORMAT)
        except InputError:
            return None
        seen = (own.numpy().tobytes() for own in state.pop(_SEEN).view(-1, DIGEST_BYTES))
        return cls(state, dict(zip(seen, state.pop(_LABELS).tolist(), strict=True)))

    def write(self, file: Path) -> None:
        state = {key: x.half() if x.ndim > 1 else x for key, x in self.state.items()}
        seen = torch.tensor(list(b"".join(self.labels)), dtype=torch.uint8)
        known = {_SEEN: seen, _LABELS: torch.tensor(list(self.labels.values()))}
        formats.write_tensors(file, state | known, FORMAT)


@dataclass(frozen=True, eq=False)
class Tuner:
    """It trains `start` on `train` for `steps`, and keeps its networks in `folder`.

    Attributes:
        seconds: That a step is expected to take.
    """

    start: Start
    preprocessing: Preprocessing
    canvas: Geometry
    train: ImageSet
    steps: int
    seconds: float
    hardware: Hardware
    folder: Path
    progress: Progress

    @property
    def has_started(self) -> bool:
        return Network.read(self._start_file) is not None

    def started(self) -> Network:
        start = Network.read(self._start_file)
        assert start is not None
        return start

    def train_start(self, check: Callable[[], None]) -> None:
        """`check` is called after each step, and may raise."""
        for other in self.folder.glob("trained-*"):  # They belong to other training images.
            shutil.rmtree(other)
        backbone = self.backbone(len(self.train.classes))
        self._train(
            "the training images",
            backbone,
            self.lesson(backbone, len(self.train.classes)),
            self.steps,
            0,
            check,
        )
        Network(backbone.network.state_dict()).write(self._start_file)

    def is_behind(self, images: Pixels, answers: Answers, classes: Sequence[str]) -> bool:
        return bool(self._lessons(images, answers, classes))

    def train_on_labels(
        self, images: Pixels, answers: Answers, classes: Sequence[str], check: Callable[[], None]
    ) -> None:
        """Each network goes on from where it was, and is stored as soon as it is done."""
        digests, files = images.digests(), self._fold_files(classes)
        for other in set(self._place.glob("fold-*")) - set(files):
            other.unlink()
        for fold, (earlier, rows) in self._lessons(images, answers, classes).items():
            backbone, labels = self.backbone(len(classes), earlier.state), answers.codes[rows]
            own = Lesson.of(
                viewed(backbone, images.subset(rows)), labels, len(classes), in_field=True
            )
            title = f"{len(rows):,} field labels (part {fold + 1} of {FOLDS})"
            lesson = self.lesson(backbone, len(classes)) + own
            self._train(
                title, backbone, lesson, self.steps // FOLDS, 1 + fold + FOLDS * len(rows), check
            )
            met = {
                digests[row]: label
                for row, label in zip(rows.tolist(), labels.tolist(), strict=True)
            }
            Network(backbone.network.state_dict(), {**earlier.labels, **met}).write(files[fold])

    def member(
        self, images: Pixels, answers: Answers, classes: Sequence[str]
    ) -> tuple[Frozen, Tensor, bool]:
        """With its logits for the field's `images`, and whether it has trained on labels."""
        networks = self._networks(images, answers, classes)
        if not (has_labels := any(each.labels for each in networks)):
            member = self._frozen(self.backbone(len(self.train.classes), networks[0].state))
        else:
            backbones = [self.backbone(len(classes), each.state) for each in networks]
            soup = average([each.network.state_dict() for each in backbones])
            member = self._frozen(self.backbone(len(classes), soup))
        logits = (
            member.extractor.features(images)[:] if len(images) else torch.empty(0, member.width)
        )
        met = _met(networks, images, answers.units)
        for fold in range(FOLDS * has_labels):
            if (rows := met.any(dim=0) & (met.byte().argmin(dim=0) == fold)).any():
                own = self._frozen(backbones[fold]).extractor
                logits[rows] = own.features(images.subset(rows.nonzero().flatten()))[:]
        return member, logits, has_labels

    def backbone(self, classes: int, state: State | None = None) -> Backbone:
        """A `state` with fewer classes leaves the others new."""
        start = self.start if state is None else replace(self.start, pretrained=False)
        with global_seed(0):
            network = start.network(self.preprocessing.geometry, classes, 0)
        own = network.state_dict()
        for key, tensor in (state or {}).items():
            own[key][tuple(map(slice, tensor.shape))] = tensor.to(own[key])
        return self._frozen(
            Backbone(network, self.preprocessing, self.canvas, readout=LOGITS)
        ).backbone

    def lesson(self, backbone: Backbone, classes: int) -> Lesson:
        images, labels = viewed(backbone, self.train.images), self.train.known_labels
        return Lesson.of(images, labels, classes, in_field=False)

    def _frozen(self, backbone: Backbone) -> Frozen:
        name = self.start.architecture.name if self.start.stored else self.start.name
        return Frozen.of(name, self.start.architecture, backbone, self.hardware.device)

    def _train(
        self,
        what: str,
        backbone: Backbone,
        lesson: Lesson,
        steps: int,
        seed: int,
        check: Callable[[], None],
    ) -> None:
        title, seconds = (
            f"Training {planning.title(self.start.name)} on {what}",
            steps * self.seconds,
        )
        self.progress.note(f"{title}; expect about {duration(seconds)}.")
        self.progress.expect(seconds)
        with self.progress.task("Training", steps, seconds) as advance:

            def step(count: float) -> None:
                advance(count)
                check()

            rate = _RATE_ON_LABELS if seed else 1
            recipe.train(backbone, lesson, steps, self.hardware, seed=seed, rate=rate, advance=step)

    def _networks(self, images: Pixels, answers: Answers, classes: Sequence[str]) -> list[Network]:
        """The start stands in for a network that is missing, and for all if they cannot serve."""
        start = self.started()
        networks = [Network.read(file) or start for file in self._fold_files(classes)]
        labelled = set(images.subset((answers.codes >= 0).nonzero().flatten()).digests())
        has_lost_labels = any(each.labels.keys() - labelled for each in networks)
        is_spoilt = _met(networks, images, answers.units).all(dim=0).any()
        return [start] * FOLDS if has_lost_labels or is_spoilt else networks

    def _lessons(
        self, images: Pixels, answers: Answers, classes: Sequence[str]
    ) -> dict[int, tuple[Network, Tensor]]:
        """For each network that has enough to learn: itself, and the rows that it may train on."""
        networks, digests = self._networks(images, answers, classes), images.digests()
        met, units = _met(networks, images, answers.units), answers.units
        rows = (answers.codes >= 0).nonzero().flatten()
        rows, folds = rows[answers.codes[rows].argsort(stable=True)], dict[int, int]()
        for row in rows.tolist():  # A unit keeps the fold of the network that has not met it.
            in_turn = ((len(folds) + step) % FOLDS for step in range(FOLDS))
            folds.setdefault(int(units[row]), next(x for x in in_turn if not met[x, row]))
        lessons, is_afresh = {}, not any(each.labels for each in networks)
        for fold, network in enumerate(networks):
            own = rows[torch.tensor([folds[unit] != fold for unit in units[rows].tolist()]).bool()]
            news = sum(network.labels.get(digests[x]) != answers.codes[x] for x in own.tolist())
            if news >= _NEWS_TO_TRAIN or (is_afresh and len(rows)):
                lessons[fold] = network, own
        return lessons

    def _fold_files(self, classes: Sequence[str]) -> list[Path]:
        return [
            self._place / f"fold-{x}-{_digest(list(classes))}.safetensors" for x in range(FOLDS)
        ]

    @property
    def _start_file(self) -> Path:
        return self._place / "start.safetensors"

    @cached_property
    def _place(self) -> Path:
        """Other images, labels or weights get another folder."""
        stored = self.start.stored
        weights = stored and [float(x.double().sum()) for x in stored.states[0].values()]
        known = self.start.architecture.name, weights, self.preprocessing, self.steps
        lesson = self.train.images.digests(), self.train.known_labels.tolist()
        return self.folder / f"trained-{_digest((known, lesson))}"


def viewed(backbone: Backbone, images: Pixels) -> Tensor:
    """uint8, at the network's size."""
    views = (backbone.view(x.to(backbone.rows.device) / 255).cpu() for x in images.pieces())
    nothing = backbone.preprocessing.geometry.blank(0).byte()
    return torch.cat([nothing, *((255 * own).round().byte() for own in views)])


def _met(networks: Sequence[Network], images: Pixels, units: Tensor) -> Tensor:
    """(networks, M) bool: whether each has trained on an image of each image's unit."""
    digests = images.digests()
    own = (torch.tensor([x in each.labels for x in digests]).bool() for each in networks)
    return torch.stack([torch.isin(units, units[seen]) for seen in own])


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:12]
