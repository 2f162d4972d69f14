"""The time and the memory of `auto`, each command in a process of its own."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks.timing import IMPORT_TORCH, Options, Row, ratio, timer, watched
from shiftproof.core.progress import Progress
from shiftproof.core.tables import write_csv
from shiftproof.data.readers.delimited import read_delimited
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import BEST
from shiftproof.training.hardware import Hardware

_LABELS, _BARE_BATCHES = 20, 4


def speed(options: Options) -> Iterator[Row]:
    """On the shift `pacs` in the data root, whose 900 images are new to the cache."""
    if options.data_root is None or not (options.data_root / "pacs/field").is_dir():
        yield Row("`auto`", "", "", "Needs pacs/train and pacs/field in --data-root")
        return
    data, field, out = (
        options.data_root / "pacs",
        options.scratch / "field",
        options.scratch / "out",
    )
    field.mkdir()
    truth = {}
    for index, file in enumerate(sorted(data.glob("field/*/*"))):
        (field / f"{index}{file.suffix}").write_bytes(file.read_bytes())
        truth[str(index)] = file.parent.name
    images = len(truth) + len(list(data.glob("train/*/*")))

    bare = _bare_passes()
    words = [data / "train", "--field", field, "--budget", "600", "--no-fine-tune", "--out", out]
    before, first, after = bare(), watched(["auto", *words])[0], bare()
    labels = options.scratch / "labels.csv"

    def with_new_labels() -> float:
        rows = read_delimited(out / "to-label.csv").rows
        paths = [row.cells["path"] for row in rows if not row.cells["label"]][:_LABELS]
        write_csv(labels, ["path", "label"], [(x, truth[Path(x).stem]) for x in paths])
        return watched(["auto", *words, "--labels", labels])[0]

    passes = images * (before + after) / 2
    yield Row(
        f"A first `auto` on {images} images, start-up included",
        "Its backbones' bare forward passes",
        "≤ 1.25×, plus start-up",
        f"{first / passes:.2f}× ({first:.0f} s and {passes:.0f} s)",
    )
    found = ratio(with_new_labels, IMPORT_TORCH, 0, warm=True)
    yield Row(f"With {_LABELS} new labels", "`import torch`", "≤ 4× the time", found)


def memory(options: Options) -> Iterator[Row]:
    """A backbone with one small layer and 768 features leaves the data's own cost."""
    backbone, draws, peaks = options.scratch / "backbone", np.random.default_rng(0), []
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[768], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(backbone)
    transformers.ViTImageProcessor(size={"height": 4, "width": 4}).save_pretrained(backbone)
    for count in (10_000, 100_000):
        folder = options.scratch / str(count)
        for index in range(count):
            place = folder / "field" if index % 2 else folder / "train" / str(index % 20)
            place.mkdir(parents=True, exist_ok=True)
            blots = Image.fromarray(draws.integers(256, size=(4, 4, 3), dtype=np.uint8))
            blots.resize((32, 32)).save(place / f"{index}.bmp")
        words = [folder / "train", "--field", folder / "field", "--model", backbone]
        words += ["--budget", "600", "--no-fine-tune", "--out", folder / "out"]
        peaks.append(max(watched(["auto", *words])[1]))
    yield Row(
        "The peak memory of `auto` on 100,000 small images, mapped files aside",
        "On 10,000",
        "≤ 1.5×",
        f"{peaks[1] / peaks[0]:.2f}× ({peaks[1] / 1e6:,.0f} MB and {peaks[0] / 1e6:,.0f} MB)",
    )


def _bare_passes():
    """A function that times the three networks alone, and gives their seconds for an image."""
    hardware = Hardware.choose()
    loaded = Loader((3, 256, 256), hardware, Progress(False)).load([x.name for x in BEST])
    size = loaded[0].extractor.batch_size
    batch, dtype = torch.randn(size, 3, 224, 224, device=hardware.device), loaded[0].extractor.dtype

    @torch.no_grad()
    def forward() -> None:
        with torch.autocast(hardware.device.type, dtype, enabled=dtype != torch.float32):
            for each in loaded:
                each.backbone.network(batch)

    timed = timer(forward, hardware.synchronize)
    timed()
    return lambda: float(np.median([timed() for _ in range(_BARE_BATCHES)])) / size
