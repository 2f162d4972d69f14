"""How to train, as far as the user has said."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from shiftproof.core.errors import InputError
from shiftproof.core.settings import check_whole
from shiftproof.data.alterations import parse_alteration
from shiftproof.data.image_options import ImageOptions
from shiftproof.models.architectures import Builder
from shiftproof.models.hugging_face.zero_shot import check_descriptions, check_prompts
from shiftproof.models.start import Model


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(ImageOptions):
    """What a network reads and where it runs, for both jobs."""

    prompt: Sequence[str] | None = None
    describe: Mapping[str, str] = field(default_factory=dict)
    skip_bad: bool = False
    device: str | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prompt is not None:
            check_prompts(self.prompt)
        check_descriptions(self.describe)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(NetworkOptions):
    """None leaves a choice to `defaults`."""

    model: Model | None = None
    pretrained: bool | None = None
    build: Builder | None = None
    size: int | None = None
    blocks: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    weight_decay: float | None = None
    flip: bool | None = None
    near_copies: bool | None = None
    limit: int | None = None
    hold_out: Sequence[str] = ()
    alter: str | None = None
    compile: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = {"size": 8, "blocks": 1, "epochs": 1, "batch_size": 2, "limit": 2}
        for name, least in smallest.items():
            check_whole(name, getattr(self, name), least)
        parse_alteration(self.alter)
        if not (
            isinstance(self.hold_out, list | tuple)
            and all(isinstance(g, str) for g in self.hold_out)
        ):
            raise InputError(f"hold_out must be a list of group names, got {self.hold_out!r}.")
        if self.lr is not None and not (isinstance(self.lr, Real) and 0 < self.lr < math.inf):
            raise InputError(f"--lr must be above 0 and finite, got {self.lr!r}.")
        decay = self.weight_decay
        if decay is not None and not (isinstance(decay, Real) and 0 <= decay < math.inf):
            raise InputError(f"--weight-decay must be at least 0 and finite, got {decay!r}.")
