"""A model as one ONNX or `torch.export` file, checked against PyTorch."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib import resources

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra
from shiftproof.core.seeds import generator
from shiftproof.core.version import __version__
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier
from shiftproof.models.shortcuts.eight_bit import has_eight_bits, multiplying
from shiftproof.models.shortcuts.onnx_form import TRANSLATIONS

METADATA = "shiftproof"
FORMAT = 1
OPSET = 18  # The oldest that PyTorch's exporter writes, and so the one that most runtimes take.
_TOLERANCES = {"log_probabilities": 1e-4, "anomaly": 1e-3}  # Whitening magnifies rounding.
_ROUNDINGS = 4
_BATCHES = (1, 2, 7)

Runner = Callable[[Tensor], Sequence[Tensor]]


class _Assessing(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.assess(images))


def to_onnx(model: Classifier, fingerprint: str) -> tuple[bytes, Runner]:
    """The file's content, and what runs it."""
    runtime = import_extra("onnxruntime", "onnx", "Export to ONNX")
    import_extra("onnxscript", "onnx", "Export to ONNX")
    with _exporting("ONNX"), multiplying(model, "integers"):
        program = torch.onnx.export(
            _trace(model),
            input_names=["images"],
            output_names=Assessment._fields,
            custom_translation_table=TRANSLATIONS,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        graph = program.model_proto
        for node in graph.graph.node:  # These hold stack traces, with paths of this machine.
            del node.metadata_props[:]
        carried = {METADATA: _metadata(model, fingerprint), "classes": model.classes}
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

    _check(model, run, rounds=has_eight_bits(model))
    return content, run


def snippet_source() -> str:
    return resources.files(__package__).joinpath("snippet.py").read_text("utf-8")


def to_program(model: Classifier, fingerprint: str) -> tuple[bytes, Runner]:
    file, carried = io.BytesIO(), {METADATA: json.dumps(_metadata(model, fingerprint))}
    with _exporting("torch.export"):
        torch.export.save(_trace(model), file, extra_files=carried)
        file.seek(0)
        run = torch.export.load(file).module()
    _check(model, run, rounds=False)
    return file.getvalue(), run


def _trace(model: Classifier) -> torch.export.ExportedProgram:
    model.channels_last = False  # Its strides would tie the graph to batches above one.
    model.place(torch.device("cpu")).requires_grad_(False)
    example, batch = torch.zeros(2, *model.input_shape), torch.export.Dim("batch", min=1)
    module = _Assessing(model).eval()
    return torch.export.export(module, (example,), dynamic_shapes=({0: batch},), strict=False)


def _metadata(model: Classifier, fingerprint: str) -> dict[str, object]:
    return {
        "format": FORMAT,
        "version": __version__,
        "fingerprint": fingerprint,
        "classes": model.classes,
        "input": "float32 (batch, channels, height, width), RGB or grey, from 0 to 1",
        "preprocessing": asdict(model.preprocessing.geometry),
        "outputs": Assessment._fields,
        "thresholds": asdict(replace(model.thresholds, familiar=())),
    }


@torch.no_grad()
def _check(model: Classifier, run: Runner, *, rounds: bool) -> None:
    """If the file `rounds` activations to bytes, it may be off by a few times what that changes."""
    images = torch.rand(sum(_BATCHES), *model.input_shape, generator=generator(0, "export"))
    with multiplying(model, "floats"):
        exact = model.assess(images)
    with multiplying(model, "integers"):
        rounded = model.assess(images) if rounds else exact
    for rows in torch.arange(len(images)).split(_BATCHES):
        found = Assessment(*run(images[rows]))
        for name, tolerance in _TOLERANCES.items():
            ours, theirs = getattr(exact, name), getattr(found, name)
            # Beyond 1, float32 itself resolves only a part of the value.
            allowed = tolerance * ours[rows].abs().amax().clamp_min(1)
            allowed += _ROUNDINGS * (getattr(rounded, name) - ours).abs().amax()
            if not (error := (theirs - ours[rows]).abs().amax()) <= allowed:
                raise InputError(
                    f"The exported model's {name} differ from PyTorch's by {error:.2g} at batch "
                    f"size {len(rows)}, so nothing was written. Try the other format."
                )
        decided = model.thresholds.assess(found.log_probabilities, found.anomaly)
        if not torch.equal(found.abstain, decided.abstain):
            raise InputError("The exported model abstains wrongly, so nothing was written.")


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
