"""Made-up results in the form of `results.json`, with their pictures."""

import shlex
from collections import Counter
from itertools import product
from statistics import fmean, stdev

import numpy as np
from PIL import Image

from shiftproof.corruptions.catalogue import MAIN

CLASSES = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
SETS = ("test", "shift/night", "corrupted", "anomaly/other")
PROMISES = {"max_error": 0.05, "set_coverage": 0.9}
# What each method in turn adds to the accuracy under shift, and its cost.
EFFECTS = [(0, 1), (0.06, 1.04), (-0.05, 2.3), (0.01, 4), (0.03, 2), (0, 1.1), (0.02, 8), (0, 1)]


def sample_results(
    folder,
    *,
    methods=("erm", "anchor", "augmix"),
    classes=CLASSES,
    sets=SETS,
    seeds=3,
    corruptions=MAIN,
    severities=(1, 3, 5),
    side=32,
):
    """A comparison that recommends the second method. Shifted sets lack the last class."""
    rng = np.random.default_rng(0)
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    pixels = rng.integers(256, size=(8, 8, 3), dtype=np.uint8)
    picture = "pictures/sample.png"
    Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC).save(folder / picture)

    def measure(name, effect):
        if name.startswith("anomaly/"):
            figures = {"auroc": rng.uniform(0.7, 0.9), "aupr": 0.7, "fpr95": rng.uniform(0.5, 0.8)}
            return {"n": 500, **figures, "scores": {"knn": figures, "energy": figures}}
        skill = 0.88 if name == "test" else 0.6 + effect
        measured = _labelled(rng, skill, len(classes), name.startswith("shift/"), picture)
        measured["worst_group_accuracy"] = skill - 0.3
        measured["per_group"] = [
            {"name": group, "n": 60, "accuracy": skill - 0.3 / rank}
            for rank, group in enumerate(classes, start=1)
        ]
        if name == "corrupted":
            del measured["mistakes"]
            measured["cells"] = {
                corruption: {
                    str(s): {
                        "accuracy": 0.85 + effect - 0.022 * s * (index % 7) - rng.random() / 20
                    }
                    for s in severities
                }
                for index, corruption in enumerate(corruptions)
            }
        return measured

    runs = [
        {
            "method": method,
            "seed": seed,
            "model": f"runs/{index}/seed-{seed}/model",
            "history": [
                {
                    "epoch": epoch,
                    "loss": 2 / epoch**0.7 + index / 10 + rng.random() / 20,
                    "validation_accuracy": None
                    if epoch % 2
                    else 0.9 - rng.uniform(0.4, 0.6) / epoch,
                }
                for epoch in range(1, 13)
            ],
            "sharpness": _sharpness(50 / (1 + index) + seed),
            "thresholds": {"anomaly_score": "knn", "images": 600, "promises": PROMISES},
            "merging": _merging(sets, picture) if index == 1 else None,
            "sets": {name: measure(name, EFFECTS[index][0]) for name in sets},
        }
        for index, method in enumerate(methods)
        for seed in range(seeds)
    ]
    chosen = runs[min(2, len(methods)) * seeds - 1]
    corrupted = "corrupted" in sets
    samples = {name: {str(s): picture for s in severities} for name in corruptions}
    return {
        "format": 1,
        "kind": "comparison",
        "command": f"shiftproof compare photos --methods {shlex.quote(','.join(methods))}",
        "versions": {"shiftproof": "0.1.0", "torch": "2.6.0", "timm": "1.0.15"},
        "classes": list(classes),
        "setup": _setup(side, corruptions if corrupted else None, severities),
        "methods": [_summary(method, EFFECTS[i][1], runs) for i, method in enumerate(methods)],
        "runs": runs,
        "pace": _pace(methods[-1], classes, picture),
        "failed_runs": [],
        "missing_controls": [{"method": m, "control": "erm:epochs=28"} for m in methods[2:3]],
        "warnings": ["photos/cat: 2 images are also in the test set."],
        "corruption_pictures": {"clean": picture, **samples} if corrupted else None,
        "verdict": {
            "baseline": methods[0],
            "score_description": "accuracy on the shifted images",
            "max_clean_loss": 0.02,
            "max_cost": None,
            "methods": [_standing(method, i, seeds) for i, method in enumerate(methods)],
            "notes": ["More labelled images would narrow the intervals most."],
        },
        "recommendation": {
            "method": chosen["method"],
            "clear": seeds >= 3 and len(methods) > 1,
            "reason": f"Use {chosen['method']}: it gains 6.0 points under shift for 4% more time.",
            "model": chosen["model"],
        },
    }


def sample_evaluation(folder, **options):
    results = sample_results(folder, methods=["erm"], seeds=1, **options)
    results.update(kind="evaluation", verdict=None, pace=None)
    results["setup"].update(data=None, precision=None, recipe=None, splits=None)
    results["methods"][0]["total_seconds"] = None
    results["runs"][0]["history"] = []
    results["runs"][0]["sharpness"] = None
    results["recommendation"]["reason"] = "Accuracy falls from 88% to 60% under shift."
    return results


def _labelled(rng, skill, classes, lacks_last, picture):
    labels = np.arange(max(600, 2 * classes)) % (classes - lacks_last)
    confidence = 1 - 0.6 * rng.beta(0.7, 2.5, len(labels))
    right = rng.random(len(labels)) < confidence * skill / 0.87
    slips = np.minimum(rng.geometric(0.5, len(labels)), classes - 1)
    predicted = np.where(right, labels, (labels + slips) % classes)
    bins = np.ceil(15 * confidence) - 1
    pairs = Counter(zip(labels.tolist(), predicted.tolist(), strict=True))
    return {
        "n": len(labels),
        "accuracy": float(right.mean()),
        "nll": rng.uniform(0.3, 1.5),
        "ece": float(abs(confidence.mean() - right.mean())),
        "brier": 0.2,
        "distance": 0.8,
        "abstention": {"rate": 0.3, "unsure": 0.25, "anomalous": 0.1, "error": 0.9 - skill},
        "risk_by_coverage": np.linspace(0, 1 - skill, 20).tolist(),
        "uncalibrated": {"nll": 1.6, "ece": rng.uniform(0.1, 0.3)},
        "reliability": [
            {
                "low": low / 15,
                "high": (low + 1) / 15,
                "n": int((bins == low).sum()),
                "confidence": float(confidence[bins == low].mean()),
                "accuracy": float(right[bins == low].mean()),
            }
            for low in np.unique(bins).tolist()
        ],
        "per_class": [
            {"n": n, "accuracy": pairs[index, index] / n if n else None}
            for index, n in enumerate(np.bincount(labels, minlength=classes).tolist())
        ],
        "confusion": [[*pair, n] for pair, n in pairs.items()],
        "mistakes": [
            {
                "name": f"img_{index:04}.png",
                "label": int(labels[index]),
                "predicted": int(predicted[index]),
                "confidence": float(confidence[index]),
                "picture": picture,
            }
            for index in np.argsort(-confidence * ~right)[:12]
        ],
    }


def _merging(sets, picture):
    shares = (0.2, 0.03, 0.05, 0.1, 0.06, 0.1, 0.01, 0.45)
    names = ("".join(outcome) for outcome in product(("False", "True"), repeat=3))
    parent = {"predicted": 1, "confidence": 0.6}
    found = {
        "n": 200,
        "alphas": [0, 0.5, 1],
        **{key: [0.62, 0.68, 0.61] for key in ("weight_ensemble", "output_ensemble", "confidence")},
        "groups": dict(zip(names, shares, strict=True)),
        "rescued": [{"picture": picture, "label": 0, "parents": [parent] * 2}],
    }
    return {"alpha": 0.5, "sets": dict.fromkeys(("test", *sets[1:2]), found)}


def _sharpness(top):
    distances = [-0.2, 0, 0.2]
    slices = [[0.1 + top * distance**2 for distance in distances]]
    where = {"source": "training", "images": 500}
    return where | {"lambda_max": top, "ratio": None, "distances": distances, "slices": slices}


def _pace(method, classes, picture):
    pictures = {"fast_pictures": [picture] * 6, "slow_pictures": [picture] * 6}
    row = {"n": 480, "fast": 360, "slow": 120, "stressed": 100, "unsplit": None, **pictures}
    suspect = {"path": "a.png", "suggested": classes[0], "suggested_probability": 0.9}
    return {
        "method": method,
        "seed": 0,
        "epoch": 1,
        "file": "wrong-labels.csv",
        "classes": [row] * 2 + [row | {key: [] for key in pictures}] * (len(classes) - 2),
        "wrong_labels": 40,
        "suspects": [suspect | {"label": label, "picture": picture} for label in classes[-3:]],
    }


def _setup(side, corruptions, severities):
    return {
        "data": "photos",
        "model": "small-cnn",
        "pretrained": False,
        "channels": 3,
        "height": side,
        "width": side,
        "device": "cpu",
        "precision": "float32",
        "recipe": {
            "optimizer": "sgd",
            "epochs": 12,
            "batch_size": 128,
            "lr": 0.1,
            "weight_decay": 5e-4,
            "shift": 2,
            "flip": True,
        },
        "splits": {"train": 4800, "validation": 600, "calibration": 600, "test": 600},
        "corruptions": corruptions
        and {
            "mode": "quick",
            "column": 32,
            "images": 600,
            "names": list(corruptions),
            "severities": list(severities),
        },
    }


def _summary(method, cost, runs):
    own = [run["sets"] for run in runs if run["method"] == method]

    def over_seeds(name, metric):
        values = [sets[name][metric] for sets in own]
        return {"mean": fmean(values), "std": stdev(values) if len(own) > 1 else None}

    return {
        "method": method,
        "summary": "Shows the network each image in another way, so that it leans less on detail.",
        "seeds": len(own),
        "total_seconds": 64 * cost,
        "predict_seconds": 0.00042,
        "parameters": 288_746,
        "model_bytes": 1_160_000,
        "sets": {
            name: {
                metric: over_seeds(name, metric)
                for metric in ("accuracy", "worst_group_accuracy", "nll", "ece", "auroc", "fpr95")
                if metric in measured
            }
            for name, measured in own[0].items()
        },
    }


def _standing(method, index, seeds):
    gain, cost = EFFECTS[index]
    has_interval = index > 0 and seeds > 1
    proven = has_interval and abs(gain) > 0.025
    status = ("helps" if gain > 0 else "hurts") if proven else "unclear"
    return {
        "method": method,
        "score": 0.6 + gain,
        "gain": gain if index else None,
        "low": gain - 0.025 if has_interval else None,
        "high": gain + 0.025 if has_interval else None,
        "clean_accuracy": 0.88 - 0.004 * index,
        "clean_change": -0.004 * index,
        "cost": cost,
        "seeds": seeds,
        "eligible": index < 6,
        "excluded_because": None if index < 6 else "it loses over 2 points on the test set",
        "status": status if index else "baseline",
    }
