"""Time the batched augmentation against torchvision's transforms, image by image.

Run `python benchmarks/augmentation.py`. Times are process time on one CPU thread.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torchvision.transforms import v2

from shiftproof.data.augment.crop import shift_and_flip
from shiftproof.data.augment.policies import augmix, trivial_augment

Augment = Callable[[Tensor], Tensor]

# Side in pixels, images in a batch, repeats.
CASES = [(32, 128, 11), (224, 32, 5)]


def contenders(side: int) -> dict[str, tuple[Augment, Augment]]:
    """By name: our function of a batch, and torchvision's of one image."""
    generator = torch.Generator().manual_seed(0)
    shift = side // 8
    crop = v2.RandomCrop(side, padding=shift, padding_mode="reflect")
    return {
        "shift_and_flip": (
            partial(shift_and_flip, generator=generator, shift=shift, flip=True),
            v2.Compose([crop, v2.RandomHorizontalFlip()]),
        ),
        "trivial_augment": (partial(trivial_augment, generator=generator), v2.TrivialAugmentWide()),
        "augmix": (partial(augmix, generator=generator), v2.AugMix(all_ops=False)),
    }


def one_by_one(transform: Augment, images: Tensor) -> Tensor:
    return torch.stack([transform(image) for image in images])


def milliseconds(augment: Augment, images: Tensor, repeats: int) -> float:
    """The median time of a batch, after one batch to warm up."""
    times = []
    for _ in range(1 + repeats):
        start = time.process_time()
        augment(images)
        times.append(1000 * (time.process_time() - start))
    return statistics.median(times[1:])


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{'':16}{'px':>5}{'batch':>7}{'ours, ms':>10}{'torchvision, ms':>17}{'ratio':>8}")
    for side, count, repeats in CASES:
        images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8)
        for name, (batched, transform) in contenders(side).items():
            ours = milliseconds(batched, images, repeats)
            theirs = milliseconds(partial(one_by_one, transform), images, repeats)
            print(f"{name:16}{side:5}{count:7}{ours:10.2f}{theirs:17.2f}{theirs / ours:7.1f}×")


if __name__ == "__main__":
    main()
