"""A simulated field for the demo: the shipped test images, as a cheap camera would take them."""

import csv
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torchvision.transforms.v2.functional import to_pil_image

from shiftproof.core import files
from shiftproof.core.pictures import encoded
from shiftproof.core.seeds import generator
from shiftproof.core.tables import write_csv
from shiftproof.data.demo import FOLDER
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_evaluation_set

IMAGES, LABELS = 400, 50


def write_field(folder: Path) -> dict[str, str]:
    """Write the images as a flat folder. Returns each file's true class, by its name."""
    test = open_evaluation_set(FOLDER / "test.npz").part(IMAGES).read(Geometry(1, 28, 28))
    blurred = F.avg_pool2d(test.images[:] / 255, 2, stride=1)
    noise = torch.randn(blurred.shape, generator=generator(0, "simulated field"))
    taken = (0.3 + 0.5 * blurred + 0.03 * noise).clamp(0, 1)
    names = [f"{index:03}.png" for index in range(len(test))]
    for name, image in zip(names, taken, strict=True):
        files.write_bytes(folder / name, encoded(to_pil_image(image)), durable=False)
    return {name: test.classes[label] for name, label in zip(names, test.known_labels, strict=True)}


def write_labels(to_label: Path, truth: Mapping[str, str], out: Path) -> None:
    """Answer the first rows of the list, as a person would."""
    with to_label.open(encoding="utf-8-sig", newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)][:LABELS]
    write_csv(out, ["path", "label"], [(path, truth[Path(path).name]) for path in paths])
