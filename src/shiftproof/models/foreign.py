"""Networks that were trained elsewhere, as modules that return logits."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shiftproof.core import formats
from shiftproof.core.errors import InputError
from shiftproof.core.extras import import_extra

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class OnnxNetwork(nn.Module):
    """Runs an ONNX graph on the CPU. The file's bytes are its weights, so it saves as any other.

    Attributes:
        shape: (C, H, W) of its input, with None where any size will do.
    """

    file: Tensor

    def __init__(self, file: Tensor) -> None:
        super().__init__()
        self.register_buffer("file", file.clone())
        runtime = import_extra("onnxruntime", "onnx", "An ONNX model")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Its idle threads would otherwise spin while the next images are decoded.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            content, on_cpu = file.numpy().tobytes(), ["CPUExecutionProvider"]
            self._session = runtime.InferenceSession(content, options, on_cpu)
        except Exception as error:  # The runtime's errors have no common base.
            raise InputError(f"ONNX Runtime cannot run it ({error}). Export it again.") from error
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
            found = ", ".join(f"{one.type} {one.shape}" for one in inputs)
            raise InputError(f"It must take one batch of float images, but takes {found}.")
        self._input = inputs[0]
        self._batch, *sides = (n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)
        self._channels_last = sides[2] in (1, 3) and sides[0] not in (1, 3)
        self.shape = (sides[2], *sides[:2]) if self._channels_last else tuple(sides)

    @classmethod
    def read(cls, path: Path) -> "OnnxNetwork":
        onnx = import_extra("onnx", "onnx", "An ONNX model")
        try:
            content = bytearray(onnx.load(path).SerializeToString())  # With weights kept beside it.
            return cls(torch.frombuffer(content, dtype=torch.uint8))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except Exception as error:  # The file system and protobuf each have their own.
            raise formats.damaged(path, error) from error

    def all_outputs(self, inputs: Tensor) -> list[Tensor]:
        """For a graph that takes float32 (N, C, H, W) at any batch size."""
        found = self._session.run(None, {self._input.name: inputs.contiguous().numpy()})
        return list(map(torch.from_numpy, found))

    def forward(self, inputs: Tensor) -> Tensor:
        pixels = (inputs.permute(0, 2, 3, 1) if self._channels_last else inputs).detach().cpu()
        first, outputs = [self._session.get_outputs()[0].name], []
        for batch in pixels.split(self._batch or len(pixels)):
            filled = batch[torch.arange(self._batch or len(batch)) % len(batch)]
            values = np.ascontiguousarray(filled.numpy(), _TYPES[self._input.type])
            (found,) = self._session.run(first, {self._input.name: values})
            outputs.append(torch.from_numpy(np.asarray(found, np.float32))[: len(batch)])
        return torch.cat(outputs).to(inputs.device)


class AsLogits(nn.Module):
    """Takes the scores out of whatever a network returns, and the log of probabilities."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Any = self.network(inputs)
        outputs = getattr(outputs, "logits", outputs)
        if isinstance(outputs, dict | tuple | list):
            outputs = outputs["logits"] if isinstance(outputs, dict) else outputs[0]
        outputs = outputs.flatten(1).float()
        sum_to_one = (outputs.sum(dim=1, keepdim=True) - 1).abs() < 1e-2
        are_probabilities = (sum_to_one & (outputs >= 0)).all()
        return torch.where(are_probabilities, outputs.clamp_min(1e-30).log(), outputs)
