"""The backbones that `auto` can have on this machine: found or downloaded, and timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.features.backbones import SMALL, Frozen, canvas_for
from shiftproof.field.members import planning
from shiftproof.field.members.planning import PUBLISHED, Plan, Published, Workload
from shiftproof.field.options import INT8, AutoOptions
from shiftproof.models.architectures import OURS
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.shortcuts import EXACT, Shortcuts
from shiftproof.models.shortcuts.eight_bit import multiplies_integers
from shiftproof.models.start import Start
from shiftproof.training.hardware import Hardware

_SIDE_FOR_SMALL_IMAGES = 112  # px
_IN_FLOATS_MEGABYTES = 620  # The three best backbones, with their head and references.
_HEAD_MEGABYTES = 5  # About what a small model's head and references take.
_MOST_TO_LOOK_UP = 5000  # images; more would take long to decode, only to see what is cached.

Reader = Callable[[Geometry, int | None], Sequence[Pixels]]
"""The first so many training images at a size; for None, all the images that are wanted."""


@dataclass(frozen=True, eq=False)
class Loader:
    """Loads each backbone once.

    Attributes:
        shape: (channels, height, width) of a typical training image.
    """

    shape: tuple[int, int, int]
    hardware: Hardware
    progress: Progress
    options: AutoOptions = field(default_factory=AutoOptions)
    _starts: dict[str, tuple[Start, Preprocessing]] = field(default_factory=dict)
    _loaded: dict[tuple[str, Geometry], Frozen] = field(default_factory=dict)

    def load(self, names: Sequence[str]) -> list[Frozen]:
        starts = {name: self._start(name) for name in names}
        canvas = canvas_for(self.shape, [own for _, own in starts.values()])
        canvas = self.options.applied_to(canvas)
        for name in names:
            if (name, canvas) not in self._loaded:
                shortcuts = self._shortcuts(name)
                dtype = torch.float32 if shortcuts.eight_bit else self.hardware.dtype
                frozen = Frozen.load(*starts[name], canvas, self.hardware.device, dtype, shortcuts)
                self._loaded[name, canvas] = replace(frozen, name=name)
        return [self._loaded[name, canvas] for name in names]

    def plan(self, work: Workload, read: Reader) -> Plan:
        if named := self.options.models:
            return self._plan_for(named, work, read, [])
        absent: list[Published] = []
        for yardstick in (planning.DINO, planning.CONVNEXT, planning.SIGLIP, planning.MOBILENET):
            if self._is_available(yardstick):
                break
            absent.append(yardstick)
        else:
            self.load([planning.DINO.name])  # It says why none can be had.
        speed = self._seconds([yardstick.name], read) / self._cost([yardstick])

        while True:
            chosen = self._affordable(absent, speed, work, read)
            if not (failed := [each for each in chosen if not self._is_available(each)]):
                break
            absent += failed
        notes = []
        if absent:
            names = planning.titles([each.name for each in absent])
            notes.append(f"{names} could not be downloaded or found in the cache.")
        if left := [each.name for each in planning.BEST if each not in (*chosen, *absent)]:
            needed = work.budget_for(speed * self._cost(planning.BEST))
            names = planning.titles(left)
            notes.append(f"The budget leaves out {names}. With {needed}, all would be used.")
        return self._plan_for([each.name for each in chosen], work, read, notes)

    def _affordable(
        self, absent: Sequence[Published], speed: float, work: Workload, read: Reader
    ) -> list[Published]:
        """The best set that the budget allows, with a member that the size limit allows."""
        best = [each for each in planning.BEST if each not in absent]
        later = planning.FOR_SMALL_IMAGES if self._are_small else planning.FALLBACKS
        options = [kept for own in later if (kept := [x for x in own if x not in absent])] or [best]
        if best and (
            work.affords(speed * self._cost(best), whole=True) or self._is_cached(best, work, read)
        ):
            chosen = best
        else:
            fitting = (own for own in options if work.affords(speed * self._cost(own)))
            chosen = next(fitting, options[-1])
        if self.options.max_megabytes and not any(map(self._fits_alone, chosen)):
            small = (x for x in (planning.DINO, planning.MOBILENET) if x not in (*absent, *chosen))
            chosen += [x for x in small if x is planning.MOBILENET or self._fits_alone(x)][:1]
        return chosen

    def _fits_alone(self, published: Published) -> bool:
        room = (self.options.max_megabytes or torch.inf) - _HEAD_MEGABYTES
        if published.megabytes / 4 > room or not self._is_available(published):
            return False
        return self.load([published.name])[0].megabytes <= room

    def _shortcuts(self, name: str) -> Shortcuts:
        """By default they are taken where they save time, or where the size matters."""
        options = self.options
        is_tight = (options.max_megabytes or torch.inf) < _IN_FLOATS_MEGABYTES
        pays = is_tight or multiplies_integers(self.hardware.device)
        if name not in PUBLISHED or not (options.precision == INT8 if options.precision else pays):
            return EXACT
        own = PUBLISHED[name].shortcuts
        # A small image has few tokens, and none to spare.
        return replace(own, merged_blocks=0) if self._are_small else own

    def _plan_for(
        self, names: Sequence[str], work: Workload, read: Reader, notes: list[str]
    ) -> Plan:
        seconds = self._seconds(names, read)
        if not work.affords(seconds, whole=True) and self._rest_fits(names, work, read):
            return Plan(names, notes=notes)
        return work.plan(names, seconds, notes)

    def _is_cached(self, wanted: Sequence[Published], work: Workload, read: Reader) -> bool:
        names = [each.name for each in wanted]
        is_here = all(_is_downloaded(each) and self._is_available(each) for each in wanted)
        return is_here and self._rest_fits(names, work, read)

    def _rest_fits(self, names: Sequence[str], work: Workload, read: Reader) -> bool:
        """Whether the budget covers the images that are not in the cache."""
        if work.whole > _MOST_TO_LOOK_UP:
            return False
        loaded = self.load(names)
        sets = read(loaded[0].backbone.canvas, None)
        unread = [sum(map(each.extractor.unread, sets)) for each in loaded]
        if min(unread) > work.whole // 2:
            return False
        return bool(np.dot(unread, self._timings(loaded, read)) <= work.seconds)

    def _seconds(self, names: Sequence[str], read: Reader) -> float:
        return sum(self._timings(self.load(names), read))

    def _timings(self, loaded: Sequence[Frozen], read: Reader) -> list[float]:
        """Each one's seconds for an image. The images go into the cache, so no work is lost."""
        timings = []
        for each in loaded:
            size = each.extractor.batch_size
            (images,) = read(each.backbone.canvas, 2 * size)
            # The first batch warms the device up, so the quicker one counts.
            batches = (images.subset(slice(at, at + size)) for at in range(0, len(images), size))
            timings.append(min(each.extractor.features(own).seconds / len(own) for own in batches))
        return timings

    @property
    def _are_small(self) -> bool:
        return max(self.shape[1:]) <= SMALL

    def _cost(self, chosen: Sequence[Published]) -> float:
        shrunk = (_SIDE_FOR_SMALL_IMAGES / 224) ** 2 if self._are_small else 1
        return sum(each.cost * (shrunk if each.any_size else 1) for each in chosen)

    def _is_available(self, published: Published) -> bool:
        try:
            self.load([published.name])
        except InputError:
            return False
        return True

    def _start(self, name: str) -> tuple[Start, Preprocessing]:
        if name not in self._starts:
            published = PUBLISHED.get(name)
            if published and not _is_downloaded(published):
                self.progress.note(
                    f"Downloading {published.title} ({published.download_megabytes} MB, once) "
                    f"from huggingface.co/{published.repository}"
                )
            if name in OURS:
                raise InputError(
                    f"{name} has no pretrained weights. Train it with `shiftproof train DATA "
                    f"--model {name} --out DIR`, and give that folder as --model."
                )
            start = Start.of(name, pretrained=True)
            if (own := start.preprocessing()) is None:
                raise InputError(
                    f"{name} does not say how its images are prepared. Choose another."
                )
            if published and published.any_size and self._are_small and not self.options.models:
                side = _SIDE_FOR_SMALL_IMAGES
                own = replace(own, geometry=replace(own.geometry, height=side, width=side))
            if self.options.fit in ("pad", "squash"):  # Then not even a margin may be cut.
                own = replace(own, geometry=replace(own.geometry, crop_fraction=1.0))
            self._starts[name] = start, own
        return self._starts[name]


def _is_downloaded(published: Published) -> bool:
    return isinstance(try_to_load_from_cache(published.repository, "model.safetensors"), str)
