"""The files that a user takes away."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

from shiftproof.app.live import LiveJob
from shiftproof.core.errors import InputError

REPORT = "report.html"
FILES = ("model.onnx", "model.pt2", REPORT)
_INPUT_AT_FAULT = 2


class Shipping:
    """The files are made in `scratch`, so none that the user keeps is ever replaced."""

    def __init__(self, live: LiveJob, scratch: Path) -> None:
        self._live, self._scratch, self._one_at_a_time = live, scratch, threading.Lock()

    def file(self, name: str) -> Path:
        return self._scratch / name

    def make(self, name: str) -> str:
        """Save the job, and make one of `FILES` from it. Returns what to tell the user."""
        live, folder = self._live, self._live.job.folder
        live.outcome  # noqa: B018  (It refuses until there is a model.)
        with self._one_at_a_time:
            with live.networks:
                live.job.save()
            self.file(name).unlink(missing_ok=True)
            if name == REPORT:
                shutil.copyfile(folder.report, self.file(name))
            else:
                _export(folder.model.resolve(), self.file(name))
        return f"Look for {name} in your downloads. The model is also saved in {folder.model}."


def _export(model: Path, out: Path) -> None:
    """In its own process, since tracing patches PyTorch for every thread, and one may train."""
    command = [sys.executable, "-P", "-m", "shiftproof", "export", str(model), "--out", str(out)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == _INPUT_AT_FAULT:
        raise InputError(done.stderr.rpartition("Error: ")[2].strip())
    if done.returncode:
        raise RuntimeError(f"The export failed:\n{done.stderr}")
