"""The backbones' pass against transformers' own, and the small file against the full model."""

import importlib.util
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnxruntime
import timm
import torch
import transformers
from torch import Tensor, nn

import shiftproof
from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.core.progress import Progress
from shiftproof.data.decoding import decode
from shiftproof.data.geometry import Geometry
from shiftproof.features.backbones import Frozen
from shiftproof.features.extractor import CPU_BATCH
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import BEST, CONVNEXT, DINO, SIGLIP
from shiftproof.models.shortcuts import EXACT
from shiftproof.models.start import Start
from shiftproof.training.hardware import Hardware

_CPU = torch.device("cpu")
_NO_SHIFT = Row("The backbones", "", "", "Needs pacs/train and pacs/field in --data-root")


@torch.no_grad()
def speed(options: Options) -> Iterator[Row]:
    """Ours start from the bytes at 256 px, and theirs from floats at 224 px."""
    loaded = Loader((3, 256, 256), Hardware.choose("cpu"), Progress(False))
    pixels, floats = torch.randint(256, (CPU_BATCH, 3, 256, 256), dtype=torch.uint8), _floats()
    ours = [partial(x.extractor.forward, pixels) for x in loaded.load([x.name for x in BEST])]
    theirs = [partial(network, floats) for network in _as_published()]
    target = "≥ 4× as fast" if Hardware.choose("cpu").precision == "bfloat16" else "≥ 2× as fast"
    for what, own, against in (
        ("SigLIP and DINOv2", slice(2), "transformers in float32"),
        ("With ConvNeXt", slice(3), "That and timm in float32"),
    ):
        slow, fast = (timer(lambda run=x[own]: [f() for f in run]) for x in (theirs, ours))
        yield Row(what, against, target, ratio(slow, fast, options.seconds))


@torch.no_grad()
def alternatives(options: Options) -> Iterator[Row]:
    """Each way alone, on SigLIP. OpenVINO is timed if it is installed."""
    network, floats = _as_published()[0], _floats()
    plain, start = timer(partial(network, floats)), Start.of(SIGLIP.name, pretrained=True)
    canvas, pixels = Geometry(3, 224, 224, squash=True), (255 * floats).byte()

    def ours(shortcuts=EXACT, dtype=torch.float32) -> Callable[[], object]:
        frozen = Frozen.load(start, start.preprocessing(), canvas, _CPU, dtype, shortcuts)
        return partial(frozen.extractor.forward, pixels)

    def row(what: str, work: Callable[[], object]) -> Row:
        return Row(what, "transformers in float32", "", ratio(plain, timer(work), options.seconds))

    yield row("SigLIP with 8-bit layers", ours(replace(SIGLIP.shortcuts, merged_blocks=0)))
    yield row("With token merging", ours(replace(SIGLIP.shortcuts, eight_bit=False)))
    if Hardware.choose("cpu").precision == "bfloat16":
        yield row("In bfloat16", ours(dtype=torch.bfloat16))
    file = options.scratch / "siglip.onnx"
    torch.onnx.export(network, (floats,), file, input_names=["images"], verbose=False)
    yield row("In ONNX Runtime", _in_the_runtime(file, floats))
    if importlib.util.find_spec("openvino"):
        import openvino

        settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads()}
        compiled = openvino.Core().compile_model(file, "CPU", settings)
        yield row("In OpenVINO", partial(compiled, floats.numpy()))
    if files := _photos(options)[:CPU_BATCH]:
        yield row("Decoding the photos alone", lambda: [canvas.fit(decode(x)) for x in files])


def small_file(options: Options) -> Iterator[Row]:
    """The speed does not depend on the training images, so a few do."""
    if not (files := _photos(options)[::10]):
        yield _NO_SHIFT
        return
    for file in files:
        (folder := options.scratch / "train" / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    runs, images = [], torch.rand(CPU_BATCH, 3, 256, 256)
    for name, limit in (("full", None), ("small", 30)):
        out, quick = options.scratch / name, {"device": "cpu", "fine_tune": False}
        shiftproof.auto(folder.parent, out=out, max_megabytes=limit, progress=False, **quick)
        file = shiftproof.export(out / "model", out=out / "model.onnx")
        runs.append((timer(_in_the_runtime(file, images)), file.stat().st_size / 1e6))
    (full, large), (small, size) = runs
    what, against = f"An export of {size:.0f} MB", f"The full model's, of {large:.0f} MB"
    yield Row(what, against, "≥ 5× as fast", ratio(full, small, options.seconds))


def _as_published() -> list[nn.Module]:
    return [
        transformers.SiglipVisionModel.from_pretrained(SIGLIP.repository),
        transformers.AutoModel.from_pretrained(DINO.repository),
        timm.create_model(CONVNEXT.name, pretrained=True, num_classes=0).eval(),
    ]


def _in_the_runtime(file: Path, images: Tensor) -> Callable[[], object]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    # A session that spins after its turn would slow the other side.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, settings)
    return partial(session.run, None, {"images": images.numpy()})


def _floats() -> Tensor:
    return torch.rand(CPU_BATCH, 3, 224, 224, generator=torch.Generator().manual_seed(0))


def _photos(options: Options) -> list[Path]:
    return sorted(options.data_root.glob("pacs/train/*/*")) if options.data_root else []
