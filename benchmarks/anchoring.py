"""What anchoring costs, as ratios to plain training and prediction. Run it on an idle machine."""

import argparse
import tempfile
from pathlib import Path

import torch
from timing import random_setup, ratio, stepper

import shiftproof
from shiftproof.methods import anchor
from shiftproof.methods.spec import parse_spec
from shiftproof.models import saved
from shiftproof.study.attempt import Attempt

CASES = {  # model: (side, batch size)
    "small-cnn": (32, 128),
    "cifar-wrn-40-2": (32, 128),
    "cifar-resnet18": (32, 128),
    "resnet18": (224, 16),
    "deit_tiny_patch16_224": (224, 16),
}


def measure(model: str, seconds: float, scratch: Path) -> list[str]:
    side, batch_size = CASES[model]
    setup = random_setup(model, side, batch_size)
    attempts = {name: Attempt(setup, parse_spec(name), 0) for name in ("anchor", "erm")}
    step = ratio(setup, *(stepper(setup, attempt) for attempt in attempts.values()), seconds)

    for name, attempt in attempts.items():
        saved.save(attempt.model, scratch / name, {})
    device = setup.hardware.device
    folded, plain = (shiftproof.load(scratch / name).place(device) for name in attempts)
    unfolded = anchor.load(scratch / "anchor", predict="one").place(device)
    inputs = setup.splits.train.images[: batch_size // 2].to(device) / 255
    with torch.no_grad():
        predict = ratio(setup, lambda: folded(inputs), lambda: plain(inputs), seconds / 2)
        gap = (folded(inputs) - unfolded(inputs)).abs().max().item()
    return [f"`{model}`", f"{side} px", step, predict, f"{gap:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=30, help="for each model's steps")
    arguments = parser.parse_args()
    print("| Network | Size | Training step | Folded prediction | Folded against unfolded |")
    print("|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                "|", " | ".join(measure(model, arguments.seconds, Path(scratch))), "|", flush=True
            )


if __name__ == "__main__":
    main()
