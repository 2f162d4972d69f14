"""The folder of a model that is made from others, by `calibrate`, `adapt` or `merge`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftproof.jobs.model_folder import ModelFolder
from shiftproof.models.classifier import Classifier
from shiftproof.training.team import Team


class DerivedModel:
    """The same command may write here again, whether the first was stopped or finished.

    It does its work again, which is short, and so repeats its warnings too.
    """

    def __init__(self, path: Path, kind: str) -> None:
        """Refuses a folder that holds anything but a model."""
        self._folder = ModelFolder(path, Team())
        self._request: dict[str, Any] = {"kind": kind, "settings": {}, "inputs": {}, "sets": {}}
        self._folder.check_ours()

    def claim(self, settings: Mapping[str, Any], inputs: Mapping[str, str | None]) -> None:
        """Refuses a folder with other `settings`, or other fingerprints of the `inputs`."""
        self._request |= {"settings": dict(settings), "inputs": dict(inputs)}
        self._folder.holds_model_of(self._request)

    def save(self, model: Classifier, provenance: Mapping[str, Any]) -> None:
        if not self._folder.holds_model_of(self._request):
            with self._folder.training(self._request):
                self._folder.save(model, provenance, self._request)
