"""FoRDE's transfer setting: ensembles of heads on a frozen network's features of CIFAR-10."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from shiftproof import metrics
from shiftproof.claims.checks import Cell, Check, reading_of, versus
from shiftproof.claims.claim import ClaimContext, Evidence
from shiftproof.claims.findings import LOWER
from shiftproof.claims.measures.corrupted import corrupted_once
from shiftproof.claims.measures.measure import Answers, Column, answers
from shiftproof.claims.measures.other_data import anomalies_in, evenly_spaced
from shiftproof.claims.table import tabulated
from shiftproof.core.batch import Batch, Step
from shiftproof.core.seeds import derive_seed, global_seed
from shiftproof.data.batches import Examples
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.sources import open_data, open_evaluation_set
from shiftproof.features.extractor import Extractor
from shiftproof.fitting.fit import OnStep
from shiftproof.methods.forde import FoRDELoss
from shiftproof.models.abstention import anomaly_scores
from shiftproof.models.architectures import Architecture
from shiftproof.models.classifier import pool
from shiftproof.models.heads import remove_classifier
from shiftproof.models.preprocessing import Normalise
from shiftproof.training.checkpoints import Checkpoint
from shiftproof.training.hardware import Hardware
from shiftproof.training.loop import fit
from shiftproof.training.recipe import Recipe
from shiftproof.training.trainer import Seams

NAME, PLAIN, FORDE = "cifar10-vit-heads", "ensemble", "forde:exact=true"
_CIFAR = Geometry(3, 32, 32)
_TRAIN, _CLEAN, _CORRUPTED = "training", "clean", "corrupted"
_ACCURACY, _ECE = Column("Corrupted"), Column("Corrupted ECE")
_NLL, _AT_HOME = Column("Corrupted NLL", in_points=False), Column("Clean")


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """The heads' depth and recipe are the paper's. Their `width` and `epochs` are ours.

    Attributes:
        tested: How many test images, and the most of each set of `anomalies`.
    """

    model: str
    images: int
    tested: int
    anomalies: Sequence[str]
    epochs: int
    seeds: int
    expected_time: str
    members: int = 10
    width: int = 512

    @property
    def columns(self) -> list[Column]:
        return [_ACCURACY, _NLL, _ECE, *map(_auroc, self.anomalies), _AT_HOME]

    @property
    def checks(self) -> list[Check]:
        return [
            versus("It beats an ensemble, corrupted", NAME, FORDE, PLAIN, _ACCURACY),
            versus("Its corrupted NLL is lower", NAME, FORDE, PLAIN, _NLL, LOWER),
            versus("Its corrupted ECE is lower", NAME, FORDE, PLAIN, _ECE, LOWER),
            *(
                versus(f"{each.title}: higher", NAME, FORDE, PLAIN, each)
                for each in map(_auroc, self.anomalies)
            ),
        ]

    def run(self, place: ClaimContext) -> Evidence:
        hardware, (train, test, sets) = Hardware.choose(place.device), self._read(place)
        features = self._features(sets, hardware, place)
        examples = Examples.of(train, torch.device("cpu"))
        examples = replace(examples, images=features.pop(_TRAIN).to(hardware.device))
        folder = Checkpoint(place.studies) / NAME / self._digest(sets, hardware)

        found: dict[Cell, dict[int, float | Answers]] = defaultdict(dict)
        for seed in range(self.seeds):
            for method in (PLAIN, FORDE):
                kept = folder / f"{method}-seed-{seed}"
                if (logits := kept.read()) is None:
                    heads = self._trained(method, seed, examples, hardware, place, kept / "fit")
                    logits = {name: _logits(heads, own, hardware) for name, own in features.items()}
                    kept.write(logits)
                    kept.remove()
                for column, value in self._figures(logits, test).items():
                    found[Cell(NAME, method, column.title)][seed] = value

        readings = {cell: own for cell, x in found.items() if (own := reading_of(x))}
        setting = (
            f"{self.members} heads of three hidden layers on the frozen `{self.model}`, with "
            f"{len(train):,} images of cifar10, for {self.epochs} epochs in {hardware.precision}, "
            f"over {self.seeds} seeds. Each of {len(test):,} test images gets one corruption."
        )
        findings = [check.finding(readings, self.columns) for check in self.checks]
        return tabulated(setting, findings, {NAME: (PLAIN, FORDE)}, self.columns, readings)

    def _read(self, place: ClaimContext) -> tuple[ImageSet, ImageSet, dict[str, Pixels]]:
        """At 32 px, where CIFAR-10-C is corrupted too."""
        parts = open_data("cifar10", reading=place.reading)
        train = parts["train"].part(self.images).read(_CIFAR)
        test = parts["test"].part(self.tested).read(_CIFAR, train.classes)
        sets = {_TRAIN: train.images, _CLEAN: test.images, _CORRUPTED: corrupted_once(test.images)}
        for name in self.anomalies:
            data = anomalies_in(name, place.data_root)
            source = open_evaluation_set(data, reading=place.reading, labelled=False)
            sets[name] = evenly_spaced(source.read(_CIFAR).images, self.tested)
        return train, test, sets

    def _features(
        self, sets: Mapping[str, Pixels], hardware: Hardware, place: ClaimContext
    ) -> dict[str, Tensor]:
        architecture = Architecture.of(self.model)
        published = architecture.published_preprocessing()
        geometry = published.geometry
        with global_seed(0):
            trunk = architecture.build(geometry, 2, pretrained=True)
            remove_classifier(trunk, geometry)
        enlarge = nn.Upsample(geometry.shape[1:], mode="bilinear")
        network = nn.Sequential(enlarge, Normalise(published), trunk).eval().to(hardware.device)
        pixels = geometry.height * geometry.width
        extractor = Extractor(network, hardware.device, hardware.dtype, pixels, repr(enlarge))
        unread = sum(map(extractor.unread, sets.values()))
        with place.progress.task("Computing features", unread) as advance:
            return {name: extractor.features(own, advance).whole for name, own in sets.items()}

    def _digest(self, sets: Mapping[str, Pixels], hardware: Hardware) -> str:
        """Outputs of other images or other settings must not be taken for these."""
        settings = (self.model, self.epochs, self.members, self.width, hardware.precision)
        images = {name: own.digests() for name, own in sets.items()}
        return hashlib.sha256(repr((settings, images)).encode()).hexdigest()[:12]

    def _trained(
        self,
        method: str,
        seed: int,
        examples: Examples,
        hardware: Hardware,
        place: ClaimContext,
        checkpoint: Checkpoint,
    ) -> nn.ModuleList:
        features = examples.images[:]
        with global_seed(derive_seed(seed, "starting weights")):
            heads = nn.ModuleList(
                self._head(features.shape[1], examples.classes) for _ in range(self.members)
            )
        recipe = Recipe(
            optimizer="sgd",
            epochs=self.epochs,
            batch_size=256,
            lr=0.2,
            weight_decay=5e-4,
            shift=0,
            flip=False,
            schedule="to-a-hundredth",
        )
        steps = self.epochs * examples.steps_per_epoch(recipe.batch_size)
        with place.progress.task(f"Training {method}, seed {seed}", steps) as advance:
            seams = Seams(observers=[OnStep(lambda _: advance(1))])
            if method == FORDE:
                loss = FoRDELoss(features, exact=True)

                def objective(members: nn.ModuleList, batch: Batch, step: Step) -> Tensor:
                    return loss(members, batch.inputs, batch.targets)

                seams = replace(seams, objective=objective)
            heads.to(hardware.device)
            fit(heads, examples, recipe, seams, seed=seed, hardware=hardware, checkpoint=checkpoint)
        return heads.eval()

    def _head(self, features: int, classes: int) -> nn.Module:
        hidden = (
            nn.Sequential(nn.Linear(*sizes, bias=False), nn.BatchNorm1d(self.width), nn.ReLU())
            for sizes in pairwise((features, *[self.width] * 3))
        )
        return nn.Sequential(*hidden, nn.Linear(self.width, classes))

    def _figures(
        self, logits: Mapping[str, Tensor], test: ImageSet
    ) -> dict[Column, float | Answers]:
        said = {name: pool(own.double()) for name, own in logits.items()}
        epistemic = {
            name: anomaly_scores("epistemic", {"logits": own.double()}, said[name])
            for name, own in logits.items()
        }
        labels = test.known_labels
        return {
            _ACCURACY: answers(_CORRUPTED, test, said[_CORRUPTED].argmax(dim=1) == labels),
            _NLL: metrics.nll(said[_CORRUPTED], labels),
            _ECE: metrics.ece(said[_CORRUPTED].exp(), labels),
            _AT_HOME: answers(_CLEAN, test, said[_CLEAN].argmax(dim=1) == labels),
            **{_auroc(x): metrics.auroc(epistemic[_CLEAN], epistemic[x]) for x in self.anomalies},
        }


def _auroc(data: str) -> Column:
    return Column(f"AUROC, {data}")


@torch.no_grad()
def _logits(heads: nn.ModuleList, features: Tensor, hardware: Hardware) -> Tensor:
    features = features.to(hardware.device)
    return torch.stack([head(features) for head in heads]).cpu()
