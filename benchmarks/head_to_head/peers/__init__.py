"""Each peer runs in an environment of its own, and imports nothing of ours but this file."""

import json
import random
import sys
import time
from pathlib import Path


def task() -> dict:
    """`paths` and `labels` train, and `scored` are to be guessed. `features` is an .npz file."""
    return json.loads(Path(sys.argv[1]).read_text("utf-8"))


def held_out(given: dict) -> list[bool]:
    """A fifth for validation, as fastai takes by default, but none of the field's few labels."""
    own = len(given["paths"]) - given["from_the_field"]
    held = set(random.Random(0).sample(range(own), own // 5))
    return [row in held for row in range(len(given["paths"]))]


def answer(guess) -> None:
    """To be called as soon as the model exists. `guess` gives a label for each scored image."""
    ready = time.time()
    found = {"ready": ready, "guesses": [str(label) for label in guess()]}
    Path(sys.argv[2]).write_text(json.dumps(found), "utf-8")
