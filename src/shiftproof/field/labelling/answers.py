"""What the labels of the field are good for: every label trains, and the random ones measure."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shiftproof.core.errors import warn
from shiftproof.core.text import counted

UNLABELLED, JUNK, CANT_TELL_CODE, TRAINED = -1, -2, -3, -4
_ENOUGH_IN_ORDER = 10


@dataclass(frozen=True, eq=False)
class Answers:
    """Positions among the field images that were read. Each group of near-copies counts once.

    Attributes:
        codes: (N,) a class, or `UNLABELLED`, `JUNK` ("none of these"), `CANT_TELL_CODE` or
            `TRAINED` (labelled, but also a training image).
        distinct: One image of each group that is no junk: a labelled one, if it has any.
        random: Those of `distinct` whose label counts as a random draw, in the order of the list.
        drawn: Those, with the junk that lay among them. Any answer to junk is wrong.
        informed: Those with other labels.
        skipped: How many images were passed over among the random ones.
        in_order: Whether the random labels are the first of the list, and so known to be random.
    """

    codes: Tensor
    distinct: Tensor
    random: Tensor
    drawn: Tensor
    informed: Tensor
    junk: Tensor
    skipped: int
    in_order: bool

    @classmethod
    def of(cls, codes: Tensor, groups: Tensor, places: Tensor) -> "Answers":
        """`places` (N,) is where each image's group stands in the list to label."""
        usefulness = (codes == UNLABELLED).long() + (codes < 0).long()
        ranked = np.lexsort((np.arange(len(codes)), usefulness.numpy(), places.numpy()))
        firsts = np.sort(np.unique(groups.numpy()[ranked], return_index=True)[1])
        chosen = torch.from_numpy(ranked[firsts])

        answered, labelled = chosen[codes[chosen] != UNLABELLED], chosen[codes[chosen] >= 0]
        # The list counts as followed for as long as at least half of its rows are filled in.
        is_dense = 2 * torch.arange(1, len(answered) + 1) > places[answered]
        followed = answered[: int(is_dense.nonzero().max()) + 1] if is_dense.any() else answered[:0]
        random = followed[codes[followed] >= 0]
        in_order = len(random) >= min(_ENOUGH_IN_ORDER, len(labelled) / 2)
        skipped = int(places[followed[-1]]) + 1 - len(followed) if len(followed) else 0
        if not in_order:
            random, followed, skipped = labelled, answered, 0
        drawn = followed[(codes[followed] >= 0) | (codes[followed] == JUNK)]
        is_junk = codes[chosen] == JUNK
        informed = labelled[len(random) :]
        distinct, junk = chosen[~is_junk], chosen[is_junk]
        return cls(codes, distinct, random, drawn, informed, junk, skipped, in_order)

    @classmethod
    def none(cls) -> "Answers":
        nothing = torch.arange(0)
        return cls(nothing, nothing, nothing, nothing, nothing, nothing, 0, True)

    @property
    def labels(self) -> int:
        return int((self.codes >= 0).sum())

    def unless_refused(self, anomalous: Tensor) -> Tensor:
        """The `drawn` images, less the junk that is refused whatever the least confidence."""
        return self.drawn[(self.codes[self.drawn] >= 0) | ~anomalous[self.drawn]]

    def warn_of_bias(self) -> None:
        if not self.in_order:
            warn(
                "The labels are not the first rows of to-label.csv. The field accuracy holds only "
                "if those images were picked at random: easy ones make it too high, and hard ones "
                "too low. Label the list from the top to be sure."
            )
        if len(self.informed):
            warn(
                f"{counted(len(self.informed), 'label')} further down to-label.csv may have been "
                "picked by eye. Such labels are left out of the field accuracy, which comes from "
                f"the {len(self.random):,} in order."
            )
        if self.skipped:
            warn(
                f"The labels pass over {counted(self.skipped, 'image')} of to-label.csv, so they "
                "are not its first rows. If those were the hard ones, the field accuracy is too "
                'high. Fill in the gaps, or answer "can\'t tell".'
            )
        if unsure := int((self.codes == CANT_TELL_CODE).sum()):
            warn(
                f'The field accuracy leaves out {counted(unsure, "image")} marked "can\'t tell". '
                "The model is probably worse on such images."
            )
        if trained := int((self.codes == TRAINED).sum()):
            warn(
                f"The field accuracy leaves out {counted(trained, 'labelled image')} that the "
                "training data has too."
            )
