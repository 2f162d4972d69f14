"""Where unfinished work is kept, so that it can go on exactly."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from shiftproof.core import formats
from shiftproof.core.errors import InputError
from shiftproof.core.text import file_name
from shiftproof.training.team import ALONE, Team

FORMAT = 1
FOLDER = "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    """A file of tensors, and with `/` the places below it. With no `path`, nothing is kept."""

    path: Path | None = None
    team: Team = ALONE

    def __truediv__(self, name: str) -> "Checkpoint":
        return replace(self, path=self.path and self.path / file_name(name))

    @property
    def file(self) -> Path:
        assert self.path is not None
        return self.path.with_name(f"{self.path.name}.safetensors")

    def read(self) -> dict[str, Tensor] | None:
        """Every process of the team must call this. They need share no disk."""
        return None if self.path is None else self.team.from_leader(self._read)

    def write(self, tensors: Mapping[str, Tensor]) -> None:
        if self.path is not None and self.team.leads:
            formats.write_tensors(self.file, tensors, FORMAT)

    def remove(self) -> None:
        """Remove all that is below this place."""
        if self.path is not None and self.team.leads:
            shutil.rmtree(self.path, ignore_errors=True)

    def unusable(self, cause: object) -> InputError:
        return InputError(
            f"{self.file}: is damaged ({cause}). Delete it, and its part of the run starts again."
        )

    def _read(self) -> dict[str, Tensor] | None:
        if not self.file.is_file():
            return None
        try:
            # Copies, or the file would stay mapped while it is replaced.
            return {name: t.clone() for name, t in formats.read_tensors(self.file, FORMAT).items()}
        except InputError as error:
            if error.__cause__ is None:  # A newer format.
                raise
            raise self.unusable(error.__cause__) from error


NOWHERE = Checkpoint()


def nested(parts: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {f"{part}/{key}": t for part, tensors in parts.items() for key, t in tensors.items()}


def part_of(tensors: Mapping[str, Tensor], part: str) -> dict[str, Tensor]:
    start = f"{part}/"
    return {key.removeprefix(start): t for key, t in tensors.items() if key.startswith(start)}
