"""What a worker does. It reads the data itself, and writes its results into the study's folder."""

import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock

from shiftproof.core import files
from shiftproof.core.errors import InputError, InputWarning, collected_warnings
from shiftproof.core.version import __version__
from shiftproof.jobs.pools import working_in
from shiftproof.study.execute.runner import LocalRunner
from shiftproof.study.storage.manifest import fingerprints_of


@dataclass(frozen=True)
class Job:
    """`work`, in a runner like the one that the command itself has.

    Attributes:
        request: A pickled function from a device's name to a `LocalRunner`.
        fingerprint: What that runner must agree on.
        lock: Held for the work. A worker may still be busy with it for a command that was killed.
    """

    request: bytes
    fingerprint: Mapping[str, Any]
    directory: Path
    lock: Path
    work: Callable[[LocalRunner], Any]

    def __call__(self, device: str | None) -> tuple[Any, list[str]]:
        return _do(self, device)


def fingerprint_of(runner: LocalRunner) -> dict[str, Any]:
    context = runner.context
    version = {"the version of shiftproof": __version__}
    return version | context.settings() | context.fingerprints() | fingerprints_of(runner.sets)


def _do(job: Job, device: str | None) -> tuple[Any, list[str]]:
    """The work's result, and its warnings."""
    if not job.lock.parent.is_dir():
        raise InputError(
            f"A worker does not see {job.lock.parent.parent}. The data and --out must be on a "
            "file system that all machines share, under the same path."
        )
    quiet = warnings.catch_warnings(action="ignore", category=InputWarning)
    with working_in(job.directory), quiet, files.among_other_writers():
        runner, fingerprint = _runner(job.request, device)
        if other := [
            name for name, value in job.fingerprint.items() if fingerprint.get(name) != value
        ]:
            raise InputError(
                f"A worker disagrees with this command on {', '.join(other)}. Run the command on "
                "a machine like the workers', or give it those options, and let all see one copy "
                "of the data."
            )
        with filelock.FileLock(job.lock), collected_warnings() as messages:
            return job.work(runner), messages


@lru_cache(maxsize=1)
def _runner(request: bytes, device: str | None) -> tuple[LocalRunner, dict[str, Any]]:
    _, prepare = pickle.loads(request)
    runner = prepare(device)
    return runner, fingerprint_of(runner)
