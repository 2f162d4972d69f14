"""What the user says about their data, where its files alone do not tell."""

from dataclasses import dataclass, fields

from shiftproof.core.settings import StrPath


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Every command that takes data takes these options. They hold for all of its sets."""

    data_root: StrPath | None = None
    encoding: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    image_root: StrPath | None = None
    units: StrPath | None = None
    unit_column: str | None = None
    folders: str | None = None
    bgr: bool | None = None

    def reading_options(self) -> dict[str, StrPath | bool | None]:
        """These options alone, where a subclass has more."""
        return {each.name: getattr(self, each.name) for each in fields(Reading)}


AS_FOUND = Reading()
