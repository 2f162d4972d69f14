"""How good a plain CIFAR-10 model gets in how long. Its recipe was not tuned on the test set."""

import statistics
from collections.abc import Iterator
from typing import Any

import torch

import shiftproof
from benchmarks.timing import Options, Row

GPU_RECIPE = {"model": "wide-cnn", "epochs": 20, "batch_size": 1000, "compile": True}


def on_a_cpu(options: Options) -> Iterator[Row]:
    runs = _runs(options, options.seeds, "erm", device="cpu")
    found = _written(runs, "total_seconds")
    yield Row("`shiftproof train cifar10` on the CPU", "", "90% in about 10 minutes", found)


def on_a_gpu(options: Options) -> Iterator[Row]:
    found = "Not measured: there is no CUDA device"
    if torch.cuda.is_available():
        # The first run pays for compiling, and is left out.
        runs = _runs(options, 1 + options.seeds, "smooth:amount=0.2", device="cuda", **GPU_RECIPE)
        found = _written(runs[1:], "train_seconds")
    yield Row("`wide-cnn` on a GPU", "", "94% in under 5 s of training", found)


def _runs(options: Options, seeds: int, method: str, **training: Any) -> list[dict[str, Any]]:
    return shiftproof.compare(
        "cifar10",
        data_root=options.data_root,
        methods=method,
        seeds=seeds,
        corruptions="none",
        out=options.scratch / "study",
        progress=False,
        **training,
    )["runs"]


def _written(runs: list[dict[str, Any]], cost: str) -> str:
    accuracies = [100 * run["sets"]["test"]["accuracy"] for run in runs]
    each = ", ".join(f"{accuracy:.2f}" for accuracy in accuracies)
    seconds = ", ".join(f"{run[cost]:.1f}" for run in runs)
    return f"{statistics.fmean(accuracies):.1f}% ({each}) in {seconds} s"
