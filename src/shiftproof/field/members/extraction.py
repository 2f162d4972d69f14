"""The members' features of the images."""

from collections.abc import Mapping, Sequence

import numpy as np

from shiftproof.core.progress import Progress
from shiftproof.core.text import counted, duration
from shiftproof.data.pixels import Pixels
from shiftproof.features.backbones import Frozen
from shiftproof.features.cache import Features
from shiftproof.field.members import planning
from shiftproof.field.members.spreading import filling
from shiftproof.jobs.pools import Pool
from shiftproof.models.readouts import LAYOUT, LOGITS, PATCHES, POOLED

_TITLES = {POOLED: "{}", LAYOUT: "{} layout", PATCHES: "{} patches", LOGITS: "fine-tuned {}"}


def title(member: Frozen) -> str:
    return _TITLES[member.backbone.readout].format(planning.title(member.short_name))


def extract(
    members: Sequence[Frozen],
    sets: Mapping[str, Pixels],
    progress: Progress,
    pool: Pool | None = None,
) -> dict[str, list[Features]]:
    """Each member's features of each set, with the time that is left."""
    first = max(sets.values(), key=len).subset(slice(1))
    unread = {name: [x.extractor.unread(own) for x in members] for name, own in sets.items()}
    seconds = [0.0] * len(members)
    if new := sum(max(own, default=0) for own in unread.values()):
        seconds = [
            x.extractor.features(first).seconds / (pool.devices if pool else 1) for x in members
        ]
        expected = float(np.sum(np.dot(list(unread.values()), seconds)))
        progress.expect(expected)
        progress.note(
            f"Computing the features of {counted(new, 'image')} that the cache lacks; "
            f"expect about {duration(expected)}."
        )
        if pool and not pool.size:
            progress.note("The work starts once a `dask worker` joins.")
    features: dict[str, list[Features]] = {name: [] for name in sets}
    for index, each in enumerate(members):
        is_spread = each.load_again and any(x[index] for x in unread.values())
        fill = filling(pool, each, first) if pool and is_spread else None
        for name, images in sets.items():
            count, found = unread[name][index], Features(np.empty((0, each.width), np.float32), 0)
            with progress.task(
                f"{title(each)}, {name} images", count, count * seconds[index]
            ) as advance:
                if fill and count:
                    fill(images, advance)
                features[name].append(
                    each.extractor.features(images, advance) if len(images) else found
                )
    return features
