"""The members' features of the images, and the problem that they pose."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.text import counted, duration
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import units_with_near_copies
from shiftproof.data.pixels import Pixels
from shiftproof.data.splits import stratified_part
from shiftproof.features.backbones import Frozen
from shiftproof.features.cache import Features
from shiftproof.field.head.lineup import Lineup
from shiftproof.field.head.training import Training
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import Answers
from shiftproof.field.members import planning
from shiftproof.field.members.spreading import filling
from shiftproof.field.solving import shipping
from shiftproof.field.solving.problem import (
    MOST_FITTED,
    Problem,
    TrainingSample,
    with_proven_member,
)
from shiftproof.jobs.pools import Pool
from shiftproof.models.hugging_face import zero_shot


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
        is_spread = not each.tuned_by and any(x[index] for x in unread.values())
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


_TRAINING_SAMPLE = 600  # These are the references, and give the accuracy on training images.


def pose(
    inputs: Inputs,
    backbones: Sequence[Frozen],
    train: ImageSet,
    field: FieldImages | None,
    tuned_on: Tensor | None = None,
) -> Problem:
    """`tuned_on` (N,) marks the images that the fine-tuned backbones, which come last, know."""
    options, classes = inputs.options, inputs.classes
    texts = _text_heads(inputs, backbones)
    rows = stratified_part(train, _TRAINING_SAMPLE, "references")
    megabytes = _megabytes(
        inputs, backbones, train, len(rows) + min(MOST_FITTED, len(field.images) if field else 0)
    )
    sets = {"training": train.images} | ({"field": field.images.images} if field else {})
    features = extract(backbones, sets, inputs.progress, inputs.pool)

    units = units_with_near_copies(train.subset(rows))
    sample = _side_by_side(features["training"], rows)
    unseen = None if tuned_on is None else ~torch.isin(units, units[tuned_on[rows]])
    tuned = sum(bool(each.tuned_by) for each in backbones)
    problem = Problem(
        Training.of(features["training"], train.known_labels, len(classes), texts),
        TrainingSample(sample, train.known_labels[rows], units, unseen),
        _side_by_side(features["field"], slice(None)) if field else sample[:0],
        field.answers if field else Answers.none(),
        Lineup(megabytes, options.max_megabytes, tuned),
        options.same_mix,
    )
    return with_proven_member(problem) if tuned else problem


def _megabytes(
    inputs: Inputs, backbones: Sequence[Frozen], train: ImageSet, references: int
) -> list[float]:
    one, limit = train.images.subset(slice(1)), inputs.options.max_megabytes
    widths = (each.extractor.features(one).values.shape[1] for each in backbones)
    sizes = [
        shipping.added_megabytes(each, width, references, len(inputs.classes))
        for each, width in zip(backbones, widths, strict=True)
    ]
    if not Lineup(sizes, limit).allowed:
        raise InputError(
            f"--max-megabytes {limit:g} is too little: the smallest model here takes "
            f"{min(sizes):,.1f} MB. Allow more, or give a smaller --model."
        )
    return sizes


def _text_heads(inputs: Inputs, backbones: Sequence[Frozen]) -> list[Tensor | None]:
    options = inputs.options
    if not (options.describe or options.prompt or zero_shot.are_words(inputs.classes)):
        return [None] * len(backbones)
    sentences = zero_shot.sentences_about(inputs.classes, options.prompt, options.describe)
    return [each.text_head(sentences) if each.reads_text else None for each in backbones]
