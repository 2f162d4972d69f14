"""Try recipes for fine-tuning DINOv2, on held-out training images. No field is read.

    python scripts/tune_fine_tuning.py {blocks,whole} ROOT [--out FOLDER] [--sets NAME...]

ROOT holds NAME/train for each set. Run it again to go on.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from shiftproof.core.allocator import keep_freed_memory
from shiftproof.core.progress import Progress
from shiftproof.data.sources import open_data
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.fitting.learner import Learner
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.spec import parse_spec
from shiftproof.models.classifier import pool

IMAGES = 200
USUAL = {"lr": 3e-5, "clip": 1.0, "schedule": "triangle"}
OPTIONS = {
    "blocks": TrainingOptions(pretrained=True, blocks=2, limit=IMAGES),
    "whole": TrainingOptions(pretrained=True, size=112, limit=IMAGES),
}
RECIPES = {
    "blocks": {
        "No fine-tuning": None,
        **{f"Rate {lr:g}": USUAL | {"lr": lr} for lr in (1e-5, 3e-5, 1e-4)},
        "Rate 3e-05, no clipping": USUAL | {"clip": None},
        "Rate 3e-05, a short warm-up": USUAL | {"schedule": "early-peak"},
    },
    "whole": {
        "No fine-tuning": None,
        **{f"Rate {lr:g}": USUAL | {"lr": lr} for lr in (3e-6, 1e-5)},
        "Rate 3e-05, no clipping": USUAL | {"clip": None},
    },
}


def trial(context: FitContext, changes: dict | None) -> dict[str, float]:
    """Accuracy and calibrated NLL on all the images that do not train."""
    learner = Learner.of(context, parse_spec("erm"), seed=0)
    if changes:
        learner.fit(learner.plan(), replace(learner.recipe, **changes), [])
    held = (context.splits.validation, context.splits.calibration, context.reported["test"])
    learner.model.eval()
    logits = torch.cat([learner.compute(learner.model, x.images)["logits"] for x in held], dim=1)
    labels = torch.cat([x.known_labels for x in held])
    scores = pool(logits, fit_temperature(logits, labels))
    accuracy = (scores.argmax(dim=1) == labels).double().mean().item()
    return {"accuracy": accuracy, "nll": F.nll_loss(scores, labels).item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=OPTIONS, help="two blocks at 224 px, or all at 112 px")
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, default=Path("studies/tune-fine-tuning"))
    parser.add_argument("--sets", nargs="+", help="default: all")
    arguments = parser.parse_args()
    keep_freed_memory()
    out, recipes = arguments.out / arguments.part, RECIPES[arguments.part]
    out.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets or sorted(x.parent.name for x in arguments.root.glob("*/train")):
        if not (path := out / f"{name}.json").exists():
            data = open_data(arguments.root / name / "train")
            context = prepare(data, OPTIONS[arguments.part], Progress(visible=False), reported={})
            path.write_text(json.dumps({key: trial(context, x) for key, x in recipes.items()}))
    found = [json.loads(path.read_text()) for path in sorted(out.glob("*.json"))]
    print(f"| Mean of {len(found)} sets | Accuracy | NLL |\n|---|--:|--:|")
    for key in recipes:
        accuracy, nll = (np.mean([own[key][x] for own in found]) for x in ("accuracy", "nll"))
        print(f"| {key} | {accuracy:.1%} | {nll:.3f} |")


if __name__ == "__main__":
    main()
