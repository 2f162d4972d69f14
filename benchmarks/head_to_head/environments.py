"""The peers' environments, and a call into one."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.environment import python_with

# AutoGluon takes no later one. Three signs rule out a +cpu build, which this torchvision fails on.
_TORCH = ("torch===2.13.0", "torchvision==0.28.0")
REQUIREMENTS = {
    "autogluon": (*_TORCH, "autogluon.multimodal==1.6.3"),
    "fastai": ("torch==2.14.1", "torchvision==0.29.1", "fastai==2.8.12", "timm==1.0.32"),
    "skada": ("skada==0.6.0",),
}


def ask(peer: str, environments: Path, task: dict, scratch: Path) -> tuple[list[str], float]:
    """Its guesses, and the seconds from its start to its model."""
    python = python_with(REQUIREMENTS[peer], environments / peer)
    question, answer = scratch / "task", scratch / "answer"
    question.write_text(json.dumps(task), "utf-8")
    started, module = time.time(), f"{__package__}.peers.with_{peer}"
    subprocess.run([python, "-m", module, question, answer], check=True, stdout=sys.stderr)
    found = json.loads(answer.read_text("utf-8"))
    return found["guesses"], found["ready"] - started
