"""Our corruptions beside those of imagecorruptions, on one thread."""

import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_sample_images
from torch import Tensor
from torchvision.transforms import v2

from benchmarks.peers import peer
from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.corruptions import NAMES, corrupt
from shiftproof.corruptions.apply import DETERMINISTIC

SEVERITIES = range(1, 6)
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)


def speed(options: Options) -> Iterator[Row]:
    torch.set_num_threads(1)
    cells = list(itertools.product(NAMES, SEVERITIES))
    for side, count in ((32, 64), (224, 2)):
        images = _crops(side, count)
        ours = timer(lambda images=images: [corrupt(images, *cell) for cell in cells])
        ours()
        with _peer(options, images) as ask:
            found = ratio(lambda: ask(cells, None), ours, options.seconds, warm=True)
        what = f"19 corruptions × 5 severities at {side} px, one thread"
        yield Row(what, "imagecorruptions", "≥ 10× as fast", found)


def agreement(options: Options) -> Iterator[Row]:
    """Pixel by pixel where nothing is drawn, and otherwise by the statistics of the change."""
    images, file = _crops(224, 12), options.scratch / "theirs.npy"
    with _peer(options, images) as ask:
        for name in NAMES:
            ask([(name, severity) for severity in SEVERITIES], str(file))
            theirs = torch.from_numpy(np.load(file)).permute(0, 3, 1, 2).float()
            ours = torch.cat([corrupt(images, name, severity) for severity in SEVERITIES]).float()
            if name in DETERMINISTIC:
                gaps = (ours - theirs).abs()
                found = f"largest difference {gaps.max():.0f} levels, mean {gaps.mean():.2f}"
            else:
                pairs = zip(*(_statistics(own, images) for own in (ours, theirs)), strict=True)
                found = "; ".join(f"{a:.1f} / {b:.1f}" for a, b in pairs)
            kind = "pixels" if name in DETERMINISTIC else "mean; change; roughness: ours / theirs"
            yield Row(f"`{name}`", f"imagecorruptions ({kind})", "", found)


def _statistics(copies: Tensor, images: Tensor) -> list[float]:
    """In levels: the mean, the mean change of a pixel, and the mean step between neighbours."""
    change = copies.unflatten(0, (-1, len(images))) - images
    return [copies.mean().item(), change.abs().mean().item(), copies.diff().abs().mean().item()]


def _crops(side: int, count: int) -> Tensor:
    """From the two photographs that come with scikit-learn."""
    torch.manual_seed(0)
    photos = [torch.tensor(photo).permute(2, 0, 1) for photo in load_sample_images().images]
    crop = v2.RandomResizedCrop(side, scale=(0.3, 1))
    return torch.stack([crop(photos[index % 2]) for index in range(count)])


def _peer(options: Options, images: Tensor) -> AbstractContextManager[Any]:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    file = options.scratch / "images.npy"
    np.save(file, images.permute(0, 2, 3, 1).contiguous().numpy())
    return peer(options.peers, "corrupting", images=str(file))
