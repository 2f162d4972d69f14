"""What the training images and the class names say, through each frozen member."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import stratified_part
from shiftproof.data.units import joined_units
from shiftproof.features.backbones import Frozen
from shiftproof.features.cache import FeatureCache, Features
from shiftproof.field.head.linear import SHARPNESS
from shiftproof.field.head.specialists import Specialist, skill
from shiftproof.field.head.training import Training
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.members.extraction import extract
from shiftproof.field.solving.problem import Knowledge
from shiftproof.models.hugging_face import zero_shot
from shiftproof.models.readouts import LAYOUT, LOGITS, PATCHES, POOLED, Patches

_SAMPLE = 600  # These are the references, and give the accuracy on training images.
_NORMAL_IMAGES = 80
_FEWEST_GROUPS = 3
_PIECE = 1000
_WEIGHTS = {LAYOUT: (0.5, 1.0), PATCHES: (3.0, 1.0), LOGITS: (1.0, 1.5)}
"""A specialist's weight at the pooled features' skill, and the most skill that counts."""


def fitted_to_normal(member: Frozen, train: ImageSet, normal: int) -> Frozen:
    """The member that reads patches, once it knows those of the normal class."""
    images = train.subset(train.known_labels == normal)
    pixels = images.subset(stratified_part(images, _NORMAL_IMAGES, "normal")).images
    backbone, device = member.backbone, member.extractor.device
    patches = backbone.network
    assert isinstance(patches, Patches)
    buffers = list(patches.buffers(recurse=False))

    @torch.no_grad()
    def compute(_: list[int]) -> Tensor:
        batches = (own.to(device) / 255 for own in pixels.split(member.extractor.batch_size))
        patches.fit(
            torch.cat([patches.tokens(backbone.normalise(backbone.view(x))).cpu() for x in batches])
        )
        return parameters_to_vector(buffers)[None]

    cache = FeatureCache(repr(("normal", member.extractor.cache.key)))
    cache.fill(key := [hashlib.sha256(b"".join(pixels.digests())).digest()], compute, 1)
    vector_to_parameters(cache.read(key)[:][0].to(device), buffers)
    return Frozen.of(member.name, member.architecture, backbone, device)


@dataclass(frozen=True, eq=False)
class Knowing:
    """The frozen `members`, with the pooled ones first, on the training images."""

    inputs: Inputs
    members: Sequence[Frozen]
    train: ImageSet
    classes: tuple[str, ...]

    @cached_property
    def rows(self) -> Tensor:
        """Of the sample."""
        return (
            stratified_part(self.train, _SAMPLE, "references")
            if len(self.train)
            else torch.arange(0)
        )

    @cached_property
    def sample(self) -> ImageSet:
        """With several groups, such as sites, each is left out whole, as a new one would be."""
        sample = self.train.subset(self.rows)
        if sample.groups is None or self.inputs.listing:
            return sample
        units = joined_units(sample.units, sample.groups)
        per_class = torch.stack([sample.known_labels, units]).unique(dim=1)[0].bincount()
        return replace(sample, units=units) if per_class.min() >= _FEWEST_GROUPS else sample

    @cached_property
    def knowledge(self) -> Knowledge:
        parts, sample, inputs = self._pooled, self.sample, self.inputs
        training = Training.of(
            parts, self.train.known_labels, len(self.classes), self._text_heads()
        )
        features, everyone = (
            torch.cat([x[self.rows] for x in parts], 1),
            torch.ones(len(sample)).bool(),
        )
        known = Knowledge(training, features, sample.known_labels, sample.units, everyone)
        others = self.members[len(parts) :]
        found = extract(others, {"training": sample.images}, inputs.progress, inputs.pool)
        for member, own in zip(others, found["training"], strict=True):
            if member.backbone.readout == PATCHES and len(self.train.classes) == 1:
                special = Specialist.of_oddness(own[:], known.labels, len(self.classes))
                special = replace(special, weight=_WEIGHTS[PATCHES][0])
            else:
                special = Specialist.regression(
                    own[:], known.labels, known.units, len(self.classes)
                )
            known = with_specialist(known, special, member.backbone.readout)
        return known

    def opinions(self, sharpness: float) -> Tensor:
        """Logits (N, K) for every training image, each without its own unit."""
        known, train = self.knowledge, self.train
        logits = torch.empty(len(train), len(self.classes))
        for rows in train.units.argsort().split(_PIECE) if len(train) > len(self.rows) else ():
            features, units = torch.cat([x[rows] for x in self._pooled], dim=1), train.units[rows]
            scores = known.training.left_out(
                features, train.known_labels[rows], units == units[:, None]
            )
            logits[rows] = SHARPNESS * scores
        return sharpness * logits.index_copy(0, self.rows, known.at_home(known.everyone))

    @cached_property
    def _pooled(self) -> list[Features]:
        members, inputs = [x for x in self.members if x.backbone.readout == POOLED], self.inputs
        return extract(members, {"training": self.train.images}, inputs.progress, inputs.pool)[
            "training"
        ]

    def _text_heads(self) -> list[Tensor | None]:
        options, members = self.inputs.options, self.members[: len(self._pooled)]
        described = {name: x for name, x in options.describe.items() if name in self.classes}
        if not (described or options.prompt or zero_shot.are_words(self.classes)):
            return [None] * len(members)
        sentences = zero_shot.sentences_about(self.classes, options.prompt, described)
        return [each.text_head(sentences) if each.reads_text else None for each in members]


def with_specialist(known: Knowledge, special: Specialist, readout: str) -> Knowledge:
    """Its weight falls steeply where it sorts held-out training images worse than the others."""
    if special.at_home is not None:
        (usual, most), rows = _WEIGHTS[readout], known.held_out
        pooled = known.at_home(known.pooled(known.everyone))
        ours, theirs = (skill(x[rows], known.labels[rows]) for x in (special.at_home, pooled))
        special = replace(special, weight=usual * min(most, ours / max(theirs, 1e-3)) ** 4)
    return replace(known, specialists=[*known.specialists, special])
