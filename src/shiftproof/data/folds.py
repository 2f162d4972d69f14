"""Folds for small data sets, in which every image is tested once."""

from dataclasses import replace

import numpy as np
import torch

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator
from shiftproof.core.text import counted
from shiftproof.data.image_set import ImageSet

NO_FOLD = -1


def with_folds(images: ImageSet, count: int) -> ImageSet:
    """Deal whole units into `count` folds that are alike in size, classes and groups.

    The images of a class that has a single unit get `NO_FOLD`: every run needs them to train.
    """
    labels = images.known_labels.numpy()
    groups = np.zeros_like(labels) if images.groups is None else images.groups.numpy()
    _, firsts, unit_of, sizes = np.unique(
        images.units.numpy(), return_index=True, return_inverse=True, return_counts=True
    )
    shuffle = torch.randperm(len(sizes), generator=generator(0, "split/folds")).numpy()
    folds = np.empty(len(labels), np.int64)
    by_class = np.zeros((count, len(images.classes)), np.int64)
    totals = np.zeros(count, np.int64)
    members = np.split(unit_of.argsort(), sizes.cumsum()[:-1])
    for unit in np.lexsort((shuffle, groups[firsts], labels[firsts], -sizes)):
        own = labels[members[unit]]
        fold = np.lexsort((totals, by_class[:, own].sum(axis=1)))[0]
        folds[members[unit]] = fold
        np.add.at(by_class[fold], own, 1)
        totals[fold] += len(own)
    in_one_fold = np.flatnonzero((by_class > 0).sum(axis=0) == 1)
    folds[np.isin(unit_of, unit_of[np.isin(labels, in_one_fold)])] = NO_FOLD
    if len(np.unique(folds[folds != NO_FOLD])) < count:
        raise InputError(
            f"The training data has {counted(len(sizes), 'independent unit')}, too few for "
            f"{count} folds. Add images, or use --seeds to hold out one test set."
        )
    return replace(images, folds=torch.from_numpy(folds))
