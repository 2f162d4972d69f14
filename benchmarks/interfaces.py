"""`embed`, `evaluate`, `check` and `export`, each against the work that it cannot avoid."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import shiftproof
from benchmarks.prediction import auto_model, bare_passes, decode_all, photo
from benchmarks.timing import IMPORT_TORCH, Options, Row, python, ratio, timer
from shiftproof.models.exported import Exported
from shiftproof.models.foreign import OnnxNetwork


def speed(options: Options) -> Iterator[Row]:
    """Commands are timed from start to exit, and their floor includes `import torch`."""
    folder, scratch = auto_model(options), options.scratch
    model = shiftproof.load(folder)

    def rows(what: str, words: list, call, floor, against: str) -> Iterator[Row]:
        own = floor()
        for name, work, least in (
            ("Python", timer(call), own),
            ("the command", python("-m", "shiftproof", *words), own + IMPORT_TORCH()),
        ):
            os.environ["SHIFTPROOF_CACHE"] = str(scratch / f"{what}, {name}")
            seconds = work()
            yield Row(f"{what}, {name}", against, "", f"{seconds / least:.2f}× ({seconds:.1f} s)")

    for count in (1, 32):
        files = _photos(scratch / f"embed-{count}", count)
        floor = timer(partial(bare_passes, model, count))
        found = ratio(timer(partial(shiftproof.embed, model, files)), floor, options.seconds / 4)
        yield Row(f"`embed` on {count} photos", "The bare passes", "", found)

    for count in (20, 400):
        _photos(field := scratch / f"field-{count}", count)
        yield from rows(
            f"`evaluate --field` on {count} photos",
            ["evaluate", folder, "--field", field, "--out", f"{field}-command"],
            partial(shiftproof.evaluate, folder, field=field, out=f"{field}-py", progress=False),
            lambda count=count: count / 20 * timer(partial(bare_passes, model, 20))(),
            "The bare passes",
        )

    for count in (100, 3000):
        files = _photos(data := scratch / f"check-{count}", count)
        check = partial(shiftproof.check, data, progress=False)
        floor = timer(partial(decode_all, files))
        yield from rows(f"`check` on {count} photos", ["check", data], check, floor, "Decoding")

    example, file = (torch.zeros(2, *model.input_shape),), scratch / "model.onnx"
    yield from rows(
        "`export`",
        ["export", folder, "--out", file, "--snippet", scratch / "classify.py"],
        partial(shiftproof.export, folder, out=scratch / "other.onnx", progress=False),
        timer(partial(torch.onnx.export, model, example, scratch / "plain.onnx", verbose=False)),
        "`torch.onnx.export`, which checks nothing",
    )

    one = python(scratch / "classify.py", file, files[0])
    yield Row("The file's program on one photo", "`import torch`", "", ratio(one, IMPORT_TORCH, 0))
    images = torch.randint(256, (8, *model.input_shape), dtype=torch.uint8)
    exported = timer(partial(Exported(OnnxNetwork.read(file), file).assess, images))
    found = ratio(exported, timer(partial(bare_passes, model, len(images))), options.seconds / 4)
    yield Row("The file in ONNX Runtime, on 8 images", "The bare passes", "", found)


def _photos(folder: Path, count: int) -> list[Path]:
    """All different, in the two classes of `auto_model`."""
    for name in "01":
        (folder / name).mkdir(parents=True)
    return [photo(folder / f"{seed % 2}/{seed}.jpg", 640, 480, seed) for seed in range(count)]
