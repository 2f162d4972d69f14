"""Method specs as typed, such as `anchor:mask=0.1+mixup:epochs=40` or `probe@resnet18`."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.settings import parse_settings
from shiftproof.methods.base import Method
from shiftproof.methods.catalogue import BASELINE, METHODS
from shiftproof.methods.merging.methods import Merging

__all__: list[str] = []

_RECIPE_SETTINGS = {"epochs": int, "lr": float, "blocks": int}


@dataclass(frozen=True)
class Spec:
    """Joined methods, and what they change in the recipe. Equal specs train the same model.

    Attributes:
        backbone: The model that the text names after an `@`.
        blocks: How many of the network's last blocks learn. None trains all of it.
    """

    text: str = field(compare=False)
    methods: tuple[Method, ...]
    epochs: int | None = None
    lr: float | None = None
    backbone: str | None = None
    blocks: int | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None and self.epochs < 1:
            raise InputError(f"{self.text}: epochs must be at least 1, got {self.epochs}.")
        if self.lr is not None and not 0 < self.lr < math.inf:
            raise InputError(f"{self.text}: lr must be above 0 and finite, got {self.lr}.")
        if self.blocks is not None and self.blocks < 1:
            raise InputError(f"{self.text}: blocks must be at least 1, got {self.blocks}.")
        if self.blocks and self.frozen:
            raise InputError(f"{self.text}: frozen=true trains no blocks. Drop one of the two.")
        if self.blocks and self.needs_images:
            raise InputError(
                f"{self.text} must train the whole network. Drop blocks, or use a method that "
                "works on features, such as mixup or anchor:frozen=true."
            )
        ensembles = [method.name for method in self.methods if method.networks() > 1]
        if len(ensembles) > 1:
            raise InputError(
                f"{' and '.join(ensembles)} cannot be joined: each is an ensemble of its own. "
                "Keep one, and set its members."
            )
        for method in self.methods:
            method.check_partners(self.methods)

    def on(self, backbone: str | None) -> "Spec":
        text = self.text.partition("@")[0].rstrip() + _at(backbone)
        return replace(self, text=text, backbone=backbone)

    @property
    def frozen(self) -> bool:
        return any(method.trains_heads() for method in self.methods)

    @property
    def trains_few_weights(self) -> bool:
        return any(method.trains_few_weights() for method in self.methods)

    @property
    def needs_images(self) -> bool:
        return any(method.needs_images() for method in self.methods)

    def with_blocks(self, blocks: int | None) -> "Spec":
        """With a study's `blocks`, if it can use them and has none of its own."""
        is_settled = self.blocks or self.frozen or self.needs_images
        return self if is_settled else replace(self, blocks=blocks)

    @property
    def trains_on_features(self) -> bool:
        return self.frozen or self.blocks is not None

    @property
    def keeps_features(self) -> bool:
        """Whether only heads, the last blocks or a last layer are fitted."""
        return self.trains_on_features or (self.merging is not None and not self.merging.rates())

    @property
    def networks(self) -> int:
        return max(method.networks() for method in self.methods)

    @property
    def needs_validation(self) -> bool:
        return any(method.needs_validation() for method in self.methods)

    @property
    def merging(self) -> Merging | None:
        return next((method for method in self.methods if isinstance(method, Merging)), None)

    @property
    def has_two_parents(self) -> bool:
        return self.merging is not None and 0 < self.merging.interpolation_weight() < 1

    @property
    def fitting(self) -> "Spec":
        """What is trained before any weights are averaged."""
        if self.merging is None:
            return self
        own = (method for method in self.methods if method is not self.merging)
        by_name = {method.name: method for method in (*own, *self.merging.helpers())}
        methods = tuple(by_name[name] for name in METHODS if name in by_name)
        return replace(self, methods=methods or (METHODS[BASELINE](),))

    @property
    def plain_text(self) -> str:
        """One spelling for equal specs, with only the settings that are not the defaults."""
        parts = [
            method.name + _assignments(asdict(method), asdict(type(method)()))
            for method in self.methods
        ]
        return "+".join(parts) + self.recipe_text + _at(self.backbone)

    @property
    def recipe_text(self) -> str:
        return _assignments({key: getattr(self, key) for key in _RECIPE_SETTINGS}, {})

    @property
    def summary(self) -> str:
        sentences = [method.summary for method in self.methods]
        if self.epochs is not None:
            sentences.append(f"Its number of epochs is {self.epochs}.")
        if self.blocks is not None:
            sentences.append(f"Only the last {self.blocks} of the network's blocks learn.")
        if self.backbone is not None:
            sentences.append(f"Its network is {self.backbone}.")
        return " ".join(sentences)

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        return {method.name: asdict(method) for method in self.methods}

    def expected_epochs(self, default_epochs: int) -> float:
        """The run's steps, any warm-up and copies included, in plain epochs."""
        epochs = self.epochs or default_epochs
        return epochs * math.prod(method.relative_steps(epochs) for method in self.methods)


def _at(backbone: str | None) -> str:
    return "" if backbone is None else f"@{backbone}"


def _assignments(settings: dict[str, Any], defaults: dict[str, Any]) -> str:
    changed = sorted(key for key, value in settings.items() if value != defaults.get(key))
    return "".join(f":{key}={str(settings[key]).lower()}" for key in changed)


def parse_specs(specs: str | Sequence[str]) -> list[Spec]:
    """Parse a list of specs, or one text with commas between them."""
    texts = specs.split(",") if isinstance(specs, str) else specs
    parsed: list[Spec] = []
    for spec in (parse_spec(text) for text in texts if text.strip()):
        if spec in parsed:
            first = parsed[parsed.index(spec)]
            raise InputError(f"{first.text} and {spec.text} are the same method. List it once.")
        parsed.append(spec)
    if not parsed:
        raise InputError(f"No method is given. Choose from {', '.join(METHODS)}.")
    return parsed


def parse_spec(text: str) -> Spec:
    text = text.strip()
    joined, has_backbone, backbone = text.partition("@")
    methods: dict[str, Method] = {}
    recipe: dict[str, Any] = {}
    for part in re.split(r"(?<![\d.][eE])\+", joined):  # The plus in 1e+2 joins nothing.
        name, *assignments = (piece.strip() for piece in part.split(":"))
        if name not in METHODS:
            raise InputError(
                f"Unknown method {name!r}{did_you_mean(name, METHODS)}. "
                f"Choose from {', '.join(METHODS)}."
            )
        if name in methods:
            raise InputError(f"{text}: {name} is joined with itself. Name it once.")
        methods[name] = _parse_method(METHODS[name], assignments, recipe)
    if len(methods) > 1:
        methods.pop(BASELINE, None)
    ordered = tuple(methods[name] for name in METHODS if name in methods)
    return Spec(text, ordered, **recipe, backbone=backbone.strip() if has_backbone else None)


def _parse_method(method: type[Method], assignments: list[str], recipe: dict[str, Any]) -> Method:
    """Build `method`. Settings that belong to the recipe go into `recipe`."""
    settings = parse_settings(method, assignments, _RECIPE_SETTINGS)
    for key in settings.keys() & _RECIPE_SETTINGS.keys():
        if key in recipe:
            raise InputError(f"{method.name}: {key} is set twice. Set it once.")
        recipe[key] = settings.pop(key)
    return method(**settings)
