"""The sets of backbones that a model may be made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

Backbones = tuple[int, ...]

_FEW_BACKBONES = 3


@dataclass(frozen=True)
class Lineup:
    """`megabytes` is what each backbone adds to a model, and `limit` the most in all.

    Attributes:
        tuned: How many of the last backbones are fine-tuned. Each must earn its place.
        proven: A set with one of those, which held-out training images have shown to be better.
    """

    megabytes: Sequence[float]
    limit: float | None = None
    tuned: int = 0
    proven: Backbones | None = None

    @property
    def frozen(self) -> Backbones:
        return tuple(range(len(self.megabytes) - self.tuned))

    @property
    def whole(self) -> Backbones:
        """The best set that is known, whatever its size."""
        return self.proven or self.frozen

    @property
    def usual(self) -> Backbones:
        """The one to take where no label speaks for another."""
        allowed = self.allowed
        if self.whole in allowed:
            return self.whole
        return [own for own in allowed if set(own) <= {*self.frozen, *self.whole}][-1]

    @property
    def sets(self) -> list[Backbones]:
        """Those that are tried, from the smallest model up."""
        count = len(self.frozen)
        lengths = range(1, count + 1) if count <= _FEW_BACKBONES else (1, count - 1, count)
        sets = [own for length in lengths for own in combinations(self.frozen, length)]
        sets += [own for index in self.members for own in self.with_member(index)]
        return sorted(sets, key=self._size)

    @property
    def allowed(self) -> list[Backbones]:
        return [own for own in self.sets if self.limit is None or self._size(own) <= self.limit]

    @property
    def members(self) -> range:
        """The fine-tuned backbones."""
        return range(len(self.frozen), len(self.megabytes))

    def with_member(self, index: int) -> list[Backbones]:
        """Beside the frozen ones, and alone, for when those only add noise."""
        return [(*self.frozen, index), (index,)]

    def _size(self, backbones: Backbones) -> float:
        return sum(self.megabytes[index] for index in backbones)
