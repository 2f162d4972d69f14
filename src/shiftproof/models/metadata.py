"""What a user says of a model that does not carry its class names and its preprocessing."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.core.settings import StrPath, check_whole, choose
from shiftproof.data.class_names import require_distinct, tidy
from shiftproof.data.geometry import Geometry
from shiftproof.data.readers.delimited import read_text
from shiftproof.models.hugging_face.zero_shot import check_descriptions, check_prompts
from shiftproof.models.preprocessing import Preprocessing

Numbers = str | float | Sequence[float]
Values = tuple[float, ...]

_ONE_OUTPUT = "For a single output, name the class at 0 and then the class at 1, as in ok,defect."


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """Each overrides what the model carries."""

    classes: StrPath | Sequence[str] | None = None
    size: int | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    input_range: Numbers | None = None
    channel_order: str | None = None
    outputs: str | None = None
    prompt: Sequence[str] | None = None
    describe: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.prompt is not None:
            check_prompts(self.prompt)
        check_descriptions(self.describe)
        if self.channel_order is not None:
            choose(self.channel_order, ("rgb", "bgr"), "--channel-order")
        if self.outputs is not None:
            choose(self.outputs, ("logits", "probabilities"), "--outputs")

    def with_classes_read(self, encoding: str | None) -> "ModelMetadata":
        if not isinstance(self.classes, str | os.PathLike):
            return self
        return replace(self, classes=_listed(os.fspath(self.classes), encoding))

    def class_names(self, model: str, carried: Sequence[str] | None) -> tuple[str, ...]:
        given = carried if self.classes is None else self.classes
        if given is None:
            raise InputError(
                f"{model} does not say what its classes are. Add --classes with their names in the "
                "order of its outputs: cat,dog, or a text file with one a line."
            )
        listed = _listed(os.fspath(given), None) if isinstance(given, str | os.PathLike) else given
        names = tuple(tidy(str(name)) for name in listed)
        if len(names) < 2:
            raise InputError(f"{model} needs at least two names in --classes. {_ONE_OUTPUT}")
        require_distinct(names, "--classes")
        return names

    def preprocessing(
        self,
        model: str,
        carried: Preprocessing | None,
        shape: Sequence[int | None] = (None, None, None),
        declared: Values | None = None,
    ) -> Preprocessing:
        """`shape` is as much of (C, H, W) as the model fixes, and `declared` its input range."""
        check_whole("size", self.size, 1)
        mean, std = self._normalisation(model, declared)
        height, width = self.size or shape[1], self.size or shape[2]
        if carried is not None:
            geometry, mean, std = carried.geometry, mean or carried.mean, std or carried.std
            if self.size:
                geometry = replace(geometry, height=self.size, width=self.size)
        elif height and width and mean and std:
            geometry = Geometry(shape[0] or 3, height, width)
        else:
            known = {"--size": height and width, "--mean": mean, "--std": std}
            raise InputError(
                f"{model} does not say how its images are prepared. Add "
                f"{' and '.join(flag for flag, value in known.items() if not value)}. For pixels "
                "from 0 to 1, ImageNet's usual is --mean 0.485,0.456,0.406 --std "
                "0.229,0.224,0.225, and --mean 0 --std 1 leaves them as they are. For pixels "
                "from 0 to 255, give --input-range 0,255."
            )
        mean, std = (own * geometry.channels if len(own) == 1 else own for own in (mean, std))
        if not len(mean) == len(std) == geometry.channels or min(std) <= 0:
            raise InputError(
                f"--mean and --std each need {geometry.channels} values, and --std above 0."
            )
        return Preprocessing(geometry, mean, std)

    def _normalisation(
        self, model: str, declared: Values | None
    ) -> tuple[Values | None, Values | None]:
        """The mean and deviation for pixels from 0 to 1, with the input range folded in."""
        mean, std = _numbers("mean", self.mean), _numbers("std", self.std)
        given = _numbers("input-range", self.input_range)
        if given and (len(given) != 2 or given[0] >= given[1]):
            raise InputError("--input-range takes the values of black and white, such as 0,255.")
        if not (ends := given or declared):
            if mean and max(mean) > 1:
                raise InputError(
                    "--mean is above 1, the value of white. Give --input-range 0,255 if the model "
                    "takes such pixels, or else --input-range 0,1."
                )
            return mean, std
        mean, std, (low, high) = mean or (0.0,), std or (1.0,), ends
        # Numbers for pixels from 0 to 1 say all there is to say, so they override the file.
        if not given and (any(mean) or set(std) != {1}) and max(*mean, *std) <= 1 and min(std) > 0:
            black, white = -mean[0] / std[0], (1 - mean[0]) / std[0]
            if ends != (0, 1) and math.dist((black, white), ends) > 0.01 * (high - low):
                raise InputError(
                    f"{model} asks for pixels from {low:g} to {high:g}, but --mean and --std make "
                    f"them run from {black:.3g} to {white:.3g}. If the file is right, drop both. "
                    "If they are, add --input-range 0,1."
                )
            return mean, std
        return tuple((x - low) / (high - low) for x in mean), tuple(x / (high - low) for x in std)


def _listed(text: str, encoding: str | None) -> list[str]:
    path = Path(text)
    if not os.path.exists(text):  # noqa: PTH110  (Path's form raises on long names.)
        if "," in text:
            return text.split(",")
        raise InputError(
            f"--classes {text}: there is no such file. Give names between commas, or a text file "
            f"with one a line. {_ONE_OUTPUT}"
        )
    content = read_text(path, encoding)
    try:
        lines = json.loads(content) if path.suffix == ".json" else content.splitlines()
    except ValueError as error:
        raise InputError(f"--classes {text}: is not JSON ({error}). Repair it.") from error
    if not isinstance(lines, list):
        raise InputError(f"--classes {text}: must hold a list of names, in the outputs' order.")
    return [line for line in lines if str(line).strip()]


def _numbers(name: str, given: Numbers | None) -> tuple[float, ...] | None:
    if given is None:
        return None
    parts = given.split(",") if isinstance(given, str) else given
    try:
        values = tuple(map(float, [parts] if isinstance(parts, int | float) else parts))
    except (TypeError, ValueError):
        values = ()
    if not values or not all(map(math.isfinite, values)):
        raise InputError(f"--{name} takes numbers between commas, got {given!r}.")
    return values
