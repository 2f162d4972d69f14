"""FoRDE's step against a plain ensemble's, and its peak memory. Run it on an idle machine."""

import argparse
import resource

from timing import random_setup, ratio, stepper

from shiftproof.methods.spec import parse_spec
from shiftproof.study.attempt import Attempt

FORMS = ("forde:exact=true", "forde")


def cost(model: str, seconds: float) -> None:
    setup = random_setup(model, side=32, batch_size=128)
    plain = stepper(setup, Attempt(setup, parse_spec("ensemble"), 0))
    for form in FORMS:
        rival = stepper(setup, Attempt(setup, parse_spec(form), 0))
        print(f"{form}, {model}: {ratio(setup, rival, plain, seconds)} × an ensemble's step")


def memory(form: str) -> None:
    """The whole process's peak, with enough images for the largest sample that PCA takes."""
    setup = random_setup("resnet18", side=224, batch_size=16, batches=64)
    step = stepper(setup, Attempt(setup, parse_spec(form), 0))
    for _ in range(3):
        step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB.
    print(f"{form}, four ResNet-18 at 224 px, batch 16, {setup.hardware.precision}: {peak:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="small-cnn")
    parser.add_argument("--seconds", type=float, default=30, help="for each form")
    parser.add_argument("--memory", choices=FORMS, help="measure this form's memory instead")
    arguments = parser.parse_args()
    if arguments.memory:
        memory(arguments.memory)
    else:
        cost(arguments.model, arguments.seconds)


if __name__ == "__main__":
    main()
