"""The peers' environments, and a call into one."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.environment import python_with

_FASTAI = ("fastai==2.8.12",)
REQUIREMENTS = {
    "fastai": _FASTAI,
    "fastai_small": _FASTAI,
    "skada": ("skada==0.6.0",),
    "dinov2": (),
}


def ask(peer: str, environments: Path, task: dict, scratch: Path) -> tuple[list[str], float]:
    """Its guesses, and the seconds from its start to its model."""
    python = python_with(REQUIREMENTS[peer], environments / peer, sees_ours=True)
    question, answer = scratch / "task", scratch / "answer"
    started, module = time.time(), f"{__package__}.peers.with_{peer}"
    question.write_text(json.dumps(task | {"deadline": started + task["seconds"]}), "utf-8")
    subprocess.run([python, "-m", module, question, answer], check=True, stdout=sys.stderr)
    found = json.loads(answer.read_text("utf-8"))
    return found["guesses"], found["ready"] - started
