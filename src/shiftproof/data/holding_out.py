"""Keep one site or camera out of training, to serve as a shifted set."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import torch

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.text import a_few, counted
from shiftproof.data.class_names import match_key
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import joined
from shiftproof.data.units import find_units


def hold_out(parts: Mapping[str, ImageSet], group: str) -> tuple[dict[str, ImageSet], ImageSet]:
    """The data's own splits without `group`, and that group's images from all of them."""
    known = list(dict.fromkeys(name for part in parts.values() for name in part.group_names))
    if match_key(group) not in map(match_key, known):
        cause = f"its groups are {a_few(known, 10)}" if known else "it has no `group` column"
        raise InputError(
            f"--hold-out {group}: the data has no such group{did_you_mean(group, known)}; {cause}."
        )
    kept, held, first_unit = {}, [], 0
    for name, part in parts.items():
        named = torch.tensor([match_key(own) == match_key(group) for own in part.group_names])
        inside = (
            torch.zeros(len(part), dtype=torch.bool) if part.groups is None else named[part.groups]
        )
        is_related = torch.isin(part.units, part.units[inside])
        if dropped := int((is_related & ~inside).sum()):
            warn(f"Left out {counted(dropped, 'image')} whose unit is also in the group {group!r}.")
        if not is_related.all():
            kept[name] = part.subset(~is_related)
        own = part.subset(inside)
        held.append(replace(own, units=own.units + first_unit, groups=None, group_names=()))
        first_unit += int(part.units.max()) + 1
    if "train" not in kept:
        raise InputError(f"--hold-out {group} leaves no image to train on. Choose another group.")
    require_every_class(kept["train"], f"--hold-out {group}")
    shifted = reduce(joined, held)
    return kept, replace(shifted, units=find_units(shifted.images, shifted.units.numpy()))


def require_every_class(train: ImageSet, cause: str) -> None:
    counts = train.known_labels.bincount(minlength=len(train.classes)).tolist()
    if lost := [name for name, count in zip(train.classes, counts, strict=True) if not count]:
        raise InputError(f"{cause} leaves no training image of {a_few(lost)}. Add or remove those.")
