"""The folder of `train`: checkpoints while it runs, and a model when it ends."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from shiftproof.core import formats, out_folder
from shiftproof.core.errors import InputError
from shiftproof.core.folders import without_folders
from shiftproof.jobs.folder import differences_between
from shiftproof.models import saved
from shiftproof.models.classifier import Classifier
from shiftproof.models.damage import is_whole
from shiftproof.training import checkpoints
from shiftproof.training.team import Team

_REQUEST = "request"
"""The key in `model.json` for the settings and the data's fingerprints."""
_UNFINISHED = "training.json"
_OUTCOME = "outcome"
"""Inside the request, which a copy of the model with other thresholds does not inherit."""


class ModelFolder:
    """Only the team's leader looks at the disk."""

    def __init__(self, path: Path, team: Team) -> None:
        self.path, self._team = path, team
        self.checkpoints = checkpoints.Checkpoint(path / checkpoints.FOLDER, team)

    def check_ours(self) -> None:
        self._team.from_leader(self._earlier_request)

    def settings(self) -> Mapping[str, Any] | None:
        """Those of the training that has begun or ended here."""
        earlier = self._team.from_leader(self._earlier_request)
        with formats.expecting_our_format(self.path):
            return None if earlier is None else dict(earlier["settings"])

    def holds_model_of(self, request: Mapping[str, Any]) -> bool:
        """Refuses a folder that holds the work of another request."""
        return self._team.from_leader(lambda: self._holds_model_of(request))

    def is_damaged(self) -> bool:
        return self._team.from_leader(
            lambda: (self.path / saved.DESCRIPTION).is_file() and not is_whole(self.path)
        )

    def outcome(self) -> tuple[Mapping[str, float], Mapping[str, Any]]:
        """The finished model's promises, and the outcome that it was saved with, if any."""
        described = self._team.from_leader(partial(saved.describe, self.path))
        with formats.expecting_our_format(self.path):
            return described["thresholds"]["promises"], described[_REQUEST].get(_OUTCOME, {})

    @contextmanager
    def training(self, request: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder. If the block ends well, only a model is left in it."""
        with ExitStack() as stack:
            self._team.from_leader(lambda: self._begin(request, stack))
            yield
            if self._team.leads:
                self.checkpoints.remove()
                (self.path / _UNFINISHED).unlink()
        if self._team.leads:
            (self.path / out_folder.LOCK).unlink(missing_ok=True)

    def save(
        self,
        model: Classifier,
        provenance: Mapping[str, Any],
        request: Mapping[str, Any],
        outcome: Mapping[str, Any] | None = None,
    ) -> None:
        """`outcome` is what a second command must say again."""
        kept = {**provenance, _REQUEST: {**request, _OUTCOME: outcome or {}}}
        self._team.from_leader(partial(saved.save, model, self.path, kept))

    def _begin(self, request: Mapping[str, Any], stack: ExitStack) -> None:
        stack.enter_context(out_folder.locked(self.path))
        self._holds_model_of(request)
        formats.write_json(
            self.path / _UNFINISHED, {"format": checkpoints.FORMAT, _REQUEST: request}
        )

    def _holds_model_of(self, request: Mapping[str, Any]) -> bool:
        if (earlier := self._earlier_request()) is None:
            return False
        with formats.expecting_our_format(self.path):
            if differences := differences_between(*map(without_folders, (earlier, request))):
                raise InputError(
                    f"{self.path}: already holds other work, and nothing is overwritten: "
                    f"{'; '.join(differences)}. Choose another --out, or repeat its settings."
                )
        return not (self.path / _UNFINISHED).exists() and is_whole(self.path)

    def _earlier_request(self) -> dict[str, Any] | None:
        """None where nothing could be lost."""
        if (self.path / _UNFINISHED).is_file():
            is_begun = any(self.path.rglob("*.safetensors"))
            earlier = formats.read_json(self.path / _UNFINISHED, checkpoints.FORMAT)
            return earlier.get(_REQUEST) if is_begun else None
        if (self.path / saved.DESCRIPTION).is_file() and _REQUEST in saved.describe(self.path):
            return saved.describe(self.path)[_REQUEST]
        out_folder.check_free(self.path)
        return None
