"""Tiny data and networks that learn in a second."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from shiftproof.core.batch import Batch
from shiftproof.core.out_folder import LOCK
from shiftproof.data.batches import Examples
from shiftproof.methods.base import RunContext

CLASSES = ("blue", "green", "red")
CPU = torch.device("cpu")
QUICK = {"epochs": 2, "batch_size": 16, "device": "cpu", "precision": "float32", "progress": False}


def coloured(count, seed=0, size=8, noise=150):
    """Noisy images (N, H, W, 3) whose class is their strongest colour, and their labels."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(seed).integers(0, noise, (count, size, size, 3))
    images[np.arange(count), :, :, 2 - labels] += 80
    return images.astype(np.uint8), labels


def write_npz(path, count, seed=0, **options):
    x, y = coloured(count, seed, **options)
    np.savez(path, x=x, y=y, classes=CLASSES)
    return path


def write_grouped(path, count=150):
    """With two groups, and a few wrong labels for a probe to find."""
    x, y = coloured(count)
    y[::25] = 1
    np.savez(path, x=x, y=y, classes=CLASSES, group=np.arange(count) % 5 < 2)
    return path


def write_folders(root, count, seed=0, classes=CLASSES, keep=(0, 1, 2), **options):
    for index, (image, label) in enumerate(zip(*coloured(count, seed, **options), strict=True)):
        if label in keep:
            (root / classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / classes[label] / f"{index}.png")
    return root


def tiny_cnn(classes=3):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, classes),
    )


def dropout_cnn(classes=3):
    return tiny_cnn(classes).insert(5, nn.Dropout(0.2))


def examples(count=96):
    x, y = coloured(count)
    labels = torch.from_numpy(y)
    images = torch.from_numpy(x).permute(0, 3, 1, 2).contiguous()
    return Examples(images, labels, labels * 0, 3, torch.arange(count), torch.ones(count))


def run(count=96, seed=0, pretrained=False, batch_size=128, **more):
    return RunContext(
        seed=seed,
        examples=examples(count),
        validation=examples(30),
        epochs=10,
        batch_size=batch_size,
        lr=0.1,
        fit_plain=None,
        to_inputs=lambda images: images / 64 - 2,
        device=CPU,
        pretrained=pretrained,
        **more,
    )


def batch(count=6):
    labels = torch.arange(count) % 3
    inputs = torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(count))
    return Batch(
        inputs, F.one_hot(labels, 3).float(), torch.arange(count), torch.ones(count), labels
    )


def slow_except(cases, *quick):
    """A sweep's parameters. Only the `quick` ones are left to `make test`."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]


def snapshot(folder):
    """Every file's content, to show that nothing changed."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LOCK)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def outcome(study):
    """All of a study that does not depend on the clock: its files' names, tensors and figures."""
    files = snapshot(study)
    runs = json.loads(files[Path("results.json")])["runs"]
    return (
        sorted(files),
        {path: content for path, content in files.items() if path.suffix == ".safetensors"},
        [{key: x for key, x in run.items() if not key.endswith("seconds")} for run in runs],
    )


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, part in parts for key, leaf in leaves(part, (*path, name)).items()}
