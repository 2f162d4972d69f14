"""From the user's data to the features that the head is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.text import counted, duration
from shiftproof.data.geometry import Geometry
from shiftproof.data.holding_out import require_every_class
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import units_with_near_copies
from shiftproof.data.pixels import Pixels
from shiftproof.data.source import Source
from shiftproof.data.splits import choose_images, stratified_part
from shiftproof.features.backbones import Frozen
from shiftproof.features.cache import Features
from shiftproof.field import planning, shipping
from shiftproof.field.answers import Answers
from shiftproof.field.head.lineup import Lineup
from shiftproof.field.head.training import Training
from shiftproof.field.images import MOST_SAMPLED, FieldImages, FieldListing
from shiftproof.field.options import AutoOptions
from shiftproof.field.solving import MOST_FITTED, Problem, TrainingSample
from shiftproof.field.spreading import filling
from shiftproof.models.architectures import OURS
from shiftproof.models.hugging_face import zero_shot
from shiftproof.study.execute.pools import Pool

_TRAINING_SAMPLE = 600  # These are the references, and give the accuracy on training images.


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training data and the field, listed but not yet read."""

    source: Source
    listing: FieldListing | None
    options: AutoOptions
    progress: Progress
    pool: Pool | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.listing.classes if self.listing else self.source.classes

    def training_part(self, most: int | None) -> Source:
        source, labels = self.source, self.source.labels
        if most is None or most >= len(source) or labels is None:
            return source
        return source.subset(choose_images(labels, most, "budget"), "budget")

    def read_training(self, canvas: Geometry, most: int | None) -> ImageSet:
        source = self.training_part(most)
        with self.progress.task(f"Reading {source.origin}", len(source)) as advance:
            images = source.read(
                canvas, self.source.classes, advance, skip_bad=self.options.skip_bad
            )
        require_every_class(images, "--skip-bad")
        return images

    def read_field(self, canvas: Geometry, most: int) -> FieldImages | None:
        listing = self.listing
        return listing.read(most, canvas, self.progress, self.options.skip_bad) if listing else None

    def pixels(self, canvas: Geometry, count: int | None) -> list[Pixels]:
        """For planning: `count` training images that are read anyway, or with None, everything."""
        if count is None:
            field = self.read_field(canvas, MOST_SAMPLED)
            return [
                self.read_training(canvas, None).images,
                *([field.images.images] if field else []),
            ]
        assert self.source.labels is not None
        source = self.source.subset(choose_images(self.source.labels, count, "budget"), "timing")
        return [source.read(canvas, skip_bad=self.options.skip_bad).images]

    def problem(
        self,
        backbones: Sequence[Frozen],
        train: ImageSet,
        field: FieldImages | None,
        tuned_on: Tensor | None = None,
    ) -> Problem:
        """`tuned_on` (N,) marks the images that the fine-tuned backbones, which come last, know."""
        options, classes = self.options, self.classes
        texts = self._text_heads(backbones)
        rows = stratified_part(train, _TRAINING_SAMPLE, "references")
        megabytes = self._megabytes(
            backbones, train, len(rows) + min(MOST_FITTED, len(field.images) if field else 0)
        )
        sets = {"training": train.images} | ({"field": field.images.images} if field else {})
        features = extract(backbones, sets, self.progress, self.pool)

        units = units_with_near_copies(train.subset(rows))
        together = units == units[:, None]
        sample = _side_by_side(features["training"], rows)
        unseen = None if tuned_on is None else ~(together & tuned_on[rows]).any(dim=1)
        tuned = sum(bool(each.tuned_by) for each in backbones)
        problem = Problem(
            Training.of(features["training"], train.known_labels, len(classes), texts),
            TrainingSample(sample, train.known_labels[rows], together, unseen),
            _side_by_side(features["field"], slice(None)) if field else sample[:0],
            field.answers if field else Answers.none(),
            Lineup(megabytes, options.max_megabytes, tuned),
            options.same_mix,
        )
        return problem.with_proven_member() if tuned else problem

    def _megabytes(
        self, backbones: Sequence[Frozen], train: ImageSet, references: int
    ) -> list[float]:
        one, limit = train.images.subset(slice(1)), self.options.max_megabytes
        widths = (each.extractor.features(one).values.shape[1] for each in backbones)
        sizes = [
            shipping.added_megabytes(each, width, references, len(self.classes))
            for each, width in zip(backbones, widths, strict=True)
        ]
        if not Lineup(sizes, limit).allowed:
            raise InputError(
                f"--max-megabytes {limit:g} is too little: the smallest model here takes "
                f"{min(sizes):,.1f} MB. Allow more, or give a smaller --model, such as quick-cnn."
            )
        return sizes

    def _text_heads(self, backbones: Sequence[Frozen]) -> list[Tensor | None]:
        options = self.options
        if not (options.describe or options.prompt or zero_shot.are_words(self.classes)):
            return [None] * len(backbones)
        sentences = zero_shot.sentences_about(self.classes, options.prompt, options.describe)
        return [each.text_head(sentences) if each.reads_text else None for each in backbones]


def extract(
    backbones: Sequence[Frozen],
    sets: Mapping[str, Pixels],
    progress: Progress,
    pool: Pool | None = None,
) -> dict[str, list[Features]]:
    """Each backbone's features of each set, with the time that is left."""
    first = next(iter(sets.values())).subset(slice(1))
    seconds = [
        each.extractor.features(first).seconds / (pool.devices if pool else 1) for each in backbones
    ]
    unread = {
        name: [each.extractor.unread(own) for each in backbones] for name, own in sets.items()
    }
    expected = sum(
        count * each for own in unread.values() for count, each in zip(own, seconds, strict=True)
    )
    if new := sum(map(max, unread.values())):
        progress.note(
            f"Computing the features of {counted(new, 'image')} that the cache lacks; "
            f"expect about {duration(expected)}."
        )
        if pool and not pool.size:
            progress.note("The work starts once a `dask worker` joins.")
    progress.expect(expected)
    features: dict[str, list[Features]] = {name: [] for name in sets}
    for index, each in enumerate(backbones):
        # What `auto` has trained lies in its folder, which a worker may not see.
        is_spread = not (each.tuned_by or each.name in OURS) and any(
            x[index] for x in unread.values()
        )
        fill = pool and is_spread and filling(pool, each, first)
        for name, images in sets.items():
            title, count = f"{planning.title(each.name)}, {name} images", unread[name][index]
            with progress.task(title, count, count * seconds[index]) as advance:
                if fill:
                    fill(images, advance)
                features[name].append(each.extractor.features(images, advance))
    return features


def _side_by_side(parts: Sequence[Features], rows: Tensor | slice) -> Tensor:
    return torch.cat([part[rows] for part in parts], dim=1)
