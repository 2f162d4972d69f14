"""A model as one ONNX or `torch.export` file, checked against PyTorch."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib import resources
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra
from shiftproof.core.seeds import generator
from shiftproof.core.version import __version__
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier
from shiftproof.models.heatmaps import assess_with_heatmaps
from shiftproof.models.shortcuts.eight_bit import has_eight_bits, multiplying
from shiftproof.models.shortcuts.onnx_form import TRANSLATIONS

METADATA = "shiftproof"
HEATMAP = "heatmap"
FORMAT = 1
OPSET = 18  # The oldest that PyTorch's exporter writes, and so the one that most runtimes take.
# Whitening magnifies rounding.
_TOLERANCES = {"log_probabilities": 1e-4, "anomaly": 1e-3, HEATMAP: 1e-3}
_ROUNDINGS = 4
_BATCHES = (1, 2, 7)

Runner = Callable[[Tensor], Sequence[Tensor]]


class _Assessing(nn.Module):
    def __init__(self, model: Classifier, heatmaps: bool) -> None:
        super().__init__()
        self.model, self.names = model, Assessment._fields + (HEATMAP,) * heatmaps

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if HEATMAP not in self.names:
            return tuple(self.model.assess(images))
        said, maps = assess_with_heatmaps(self.model, images)
        return *said, maps


def to_onnx(model: Classifier, fingerprint: str, heatmaps: bool = False) -> tuple[bytes, Runner]:
    """The file's content, and what runs it."""
    module = _Assessing(model, heatmaps)
    runtime = import_extra("onnxruntime", "onnx", "Export to ONNX")
    import_extra("onnxscript", "onnx", "Export to ONNX")
    with _exporting("ONNX"), multiplying(model, "integers"):
        program = torch.onnx.export(
            _trace(module),
            input_names=["images"],
            output_names=module.names,
            custom_translation_table=TRANSLATIONS,
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        _simplify(program.model)
        graph = program.model_proto
        for node in graph.graph.node:  # These hold stack traces, with paths of this machine.
            del node.metadata_props[:]
        carried = {METADATA: _metadata(module, fingerprint), "classes": model.classes}
        for key, value in carried.items():
            graph.metadata_props.add(key=key, value=json.dumps(value))
        graph.metadata_props.add(key="snippet", value=snippet_source())
        content: bytes = graph.SerializeToString()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(images: Tensor) -> list[Tensor]:
        return list(
            map(torch.from_numpy, session.run(None, {"images": images.contiguous().numpy()}))
        )

    _check(module, run, rounds=has_eight_bits(model))
    return content, run


def _simplify(graph: Any) -> None:
    """The exporter's own optimiser, without its rewrite rules. Runtimes apply those themselves.

    One of the rules reads the whole graph for each node, which takes minutes in a large model.
    """
    from onnxscript import ir, optimizer

    passes = ir.passes.common
    optimizer.inline(graph)
    optimizer.fold_constants(graph, onnx_shape_inference=True)
    for simplify in (
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
    ):
        simplify(graph)


def snippet_source() -> str:
    return resources.files(__package__).joinpath("snippet.py").read_text("utf-8")


def to_program(model: Classifier, fingerprint: str, heatmaps: bool = False) -> tuple[bytes, Runner]:
    module = _Assessing(model, heatmaps)
    file, carried = io.BytesIO(), {METADATA: json.dumps(_metadata(module, fingerprint))}
    with _exporting("torch.export"):
        torch.export.save(_trace(module), file, extra_files=carried)
        file.seek(0)
        run = torch.export.load(file).module()
    _check(module, run, rounds=False)
    return file.getvalue(), run


def _trace(module: _Assessing) -> torch.export.ExportedProgram:
    model = module.eval().model
    model.channels_last = False  # Its strides would tie the graph to batches above one.
    model.place(torch.device("cpu")).requires_grad_(False)
    example, batch = torch.zeros(2, *model.input_shape), torch.export.Dim("batch", min=1)
    return torch.export.export(module, (example,), dynamic_shapes=({0: batch},), strict=False)


def _metadata(module: _Assessing, fingerprint: str) -> dict[str, object]:
    model = module.model
    return {
        "format": FORMAT,
        "version": __version__,
        "fingerprint": fingerprint,
        "model": model.id,
        "classes": model.classes,
        "input": "float32 (batch, channels, height, width), RGB or grey, from 0 to 1",
        "preprocessing": asdict(model.preprocessing.geometry),
        "outputs": module.names,
        "thresholds": asdict(replace(model.thresholds, familiar=())),
    }


@torch.no_grad()
def _check(module: _Assessing, run: Runner, *, rounds: bool) -> None:
    """If the file `rounds` activations to bytes, it may be off by a few times what that changes."""
    model = module.model
    images = torch.rand(sum(_BATCHES), *model.input_shape, generator=generator(0, "export"))
    with multiplying(model, "floats"):
        exact = module(images)
    with multiplying(model, "integers"):
        rounded = module(images) if rounds else exact
    for rows in torch.arange(len(images)).split(_BATCHES):
        found = run(images[rows])
        for name, ours, coarse, theirs in zip(module.names, exact, rounded, found, strict=True):
            if name not in _TOLERANCES:
                continue
            # Beyond 1, float32 itself resolves only a part of the value.
            allowed = _TOLERANCES[name] * ours[rows].abs().amax().clamp_min(1)
            allowed += _ROUNDINGS * (coarse - ours).abs().amax()
            errors = (theirs - ours[rows]).abs()
            if name == HEATMAP:  # Near a tie, the two may show different classes.
                errors = errors[found[0].argmax(dim=1) == exact[0][rows].argmax(dim=1)]
            if not (errors <= allowed).all():
                raise InputError(
                    f"The exported model's {name} differ from PyTorch's by {errors.amax():.2g} at "
                    f"batch size {len(rows)}, so nothing was written. Try the other format."
                )
        said = assessment_in(found)
        decided = model.thresholds.assess(said.log_probabilities, said.anomaly)
        if not torch.equal(said.abstain, decided.abstain):
            raise InputError("The exported model abstains wrongly, so nothing was written.")


def assessment_in(outputs: Sequence[Tensor]) -> Assessment:
    """The heat maps, if the file has them, follow it."""
    return Assessment(*outputs[: len(Assessment._fields)])


@contextmanager
def _exporting(kind: str) -> Iterator[None]:
    """The exporters warn of their own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"This network cannot be exported to {kind} ({cause}). Try the other format, or use "
            "shiftproof.load."
        ) from error
    finally:
        logging.disable(before)
