"""Our 8-bit layers against those of ONNX Runtime, and of torchao and NNCF if installed."""

import copy
import importlib.util
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
import transformers
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.data.decoding import decode
from shiftproof.data.geometry import Geometry
from shiftproof.field.members.planning import SIGLIP
from shiftproof.models.shortcuts.eight_bit import quantise

_PHOTOS, _CALIBRATION = 4, 32


@torch.no_grad()
def against_libraries(options: Options) -> Iterator[Row]:
    """On SigLIP, with no compiler on any side."""
    assert options.data_root, "give --data-root, the folder that holds pacs"
    files = sorted(options.data_root.glob("pacs/train/*/*"))
    canvas = Geometry(3, 224, 224, squash=True)

    def read(count: int, first: int) -> Tensor:
        pixels = [canvas.fit(decode(x)) for x in files[first :: len(files) // count][:count]]
        return torch.from_numpy(np.stack(pixels)) / 127.5 - 1

    images = read(_PHOTOS, 0)
    network = transformers.SiglipVisionModel.from_pretrained(SIGLIP.repository)
    exact = network(images).pooler_output
    quantise(ours := copy.deepcopy(network))

    def row(what: str, features: Callable[[], Tensor]) -> Row:
        cosine = F.cosine_similarity(features(), exact).mean()
        found = ratio(timer(features), timer(partial(ours, images)), options.seconds)
        return Row(f"{what}: a cosine of {cosine:.4f} to float32", "Our layers", "", found)

    yield row("Our layers", lambda: ours(images).pooler_output)
    if importlib.util.find_spec("torchao"):
        from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

        # On some processors, its product is too slow for the whole network to be timed.
        own, theirs = (copy.deepcopy(x.encoder.layers[0].mlp) for x in (ours, network))
        quantize_(theirs, Int8DynamicActivationInt8WeightConfig())
        tokens = network.embeddings(images)
        found = ratio(timer(partial(theirs, tokens)), timer(partial(own, tokens)), options.seconds)
        yield Row("torchao, on one block's MLP", "Our layers", "", found)

    floats, integers = options.scratch / "floats.onnx", options.scratch / "integers.onnx"
    program = torch.onnx.export(network, (images,), input_names=["images"], verbose=False)
    for value in program.model.graph.initializers.values():
        value.shape = None  # The quantiser transposes some weights, and trips over their shapes.
    program.save(floats)
    quantize_dynamic(floats, integers, op_types_to_quantize=["MatMul"], per_channel=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    run = partial(onnxruntime.InferenceSession(integers, settings).run, None)
    yield row("ONNX Runtime", lambda: torch.from_numpy(run({"images": images.numpy()})[1]))

    if importlib.util.find_spec("nncf"):
        import nncf
        import openvino

        others = nncf.Dataset([x.numpy() for x in read(_CALIBRATION, 1).split(_PHOTOS)])
        forms = {
            "8-bit weights": nncf.compress_weights,
            f"calibrated on {_CALIBRATION} other photos": partial(
                nncf.quantize, calibration_dataset=others, model_type=nncf.ModelType.TRANSFORMER
            ),
        }
        core, threads = openvino.Core(), {"INFERENCE_NUM_THREADS": torch.get_num_threads()}
        for name, form in forms.items():
            started = time.perf_counter()
            compiled = core.compile_model(form(core.read_model(floats)), "CPU", threads)
            what = f"OpenVINO, {name}, after {time.perf_counter() - started:.0f} s to convert"
            yield row(what, lambda run=compiled: torch.from_numpy(run(images.numpy())[1]))
