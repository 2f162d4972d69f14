"""Frozen backbones under `auto`'s head: each alone, in pairs, and all side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import torch

from shiftproof.claims.claim import ClaimContext
from shiftproof.claims.shifts.experiment import FIELD, LABELLED, LOST, RESCUED, Outcome, Rates
from shiftproof.claims.shifts.labels import right_with_labels
from shiftproof.data.sources import open_data, open_evaluation_set
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.members import planning
from shiftproof.field.members.extraction import extract
from shiftproof.field.members.knowing import Knowing
from shiftproof.field.members.loader import Loader
from shiftproof.field.options import AutoOptions
from shiftproof.training.hardware import Hardware


@dataclass(frozen=True)
class Joined:
    """A seed only chooses the field's labels."""

    name: str
    backbones: Sequence[str]
    seeds: int

    @property
    def methods(self) -> list[str]:
        return list(self._sets)

    @property
    def setting(self) -> str:
        return (
            f"`{self.name}` puts the head of `auto` on frozen networks, with all the training "
            f"images, over {self.seeds} seeds. FalseFalseTrue is the share of the field where "
            "each network alone is wrong and the joined ones are right, and TrueTrueFalse the "
            "reverse."
        )

    def outcomes(self, shift: Path, place: ClaimContext) -> Iterator[Outcome]:
        source, progress = open_data(shift / "train")["train"], place.progress
        shape, hardware = source.typical_shape(), Hardware.choose(place.device)
        backbones = Loader(shape, hardware, progress).load(self.backbones)
        inputs, canvas = Inputs(source, None, AutoOptions(), progress), backbones[0].backbone.canvas
        train = inputs.read_training(canvas, None)
        training = Knowing(inputs, backbones, train, source.classes).knowledge.training
        field = open_evaluation_set(shift / "field").read(canvas, source.classes)
        parts, labels = extract(backbones, {"field": field.images}, progress), field.known_labels

        right = {}
        for method, used in self._sets.items():
            own, features = training.only(used), torch.cat([parts["field"][i][:] for i in used], 1)
            right[used] = own.cautious(features).argmax(dim=1) == labels
            found = {FIELD: Rates(field, right[used])}
            if len(used) > 1:
                alone = torch.stack([right[index,] for index in used])
                found[RESCUED] = Rates(field, right[used] & ~alone.any(dim=0))
                found[LOST] = Rates(field, ~right[used] & alone.all(dim=0))
            for seed in range(self.seeds):
                labelled = Rates(field, right_with_labels(own, features, labels, seed))
                yield Outcome(method, seed, found | {LABELLED: labelled})

    @property
    def _sets(self) -> dict[str, tuple[int, ...]]:
        indices = range(len(self.backbones))
        return {
            " + ".join(planning.title(self.backbones[index]) for index in used): used
            for count in indices
            for used in combinations(indices, count + 1)
        }
