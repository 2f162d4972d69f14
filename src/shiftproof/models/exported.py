"""A file that `export` wrote, as a classifier that ONNX Runtime runs."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shiftproof.core import formats
from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models.abstention import Assessment, Thresholds
from shiftproof.models.architectures import Architecture
from shiftproof.models.classifier import Classifier
from shiftproof.models.export import FORMAT, HEATMAP, METADATA, assessment_in
from shiftproof.models.foreign import OnnxNetwork
from shiftproof.models.preprocessing import Preprocessing


class Exported(Classifier):
    def __init__(self, network: OnnxNetwork, path: Path) -> None:
        if METADATA not in network.metadata:
            raise InputError(
                f"{path}: was not written by `shiftproof export`, so it has no thresholds. "
                "`shiftproof calibrate` makes a model folder of it."
            )
        with formats.expecting_our_format(path):
            carried = json.loads(network.metadata[METADATA])
            formats.check_format(path, carried["format"], FORMAT)
            preprocessing = Preprocessing.unnormalised(Geometry(**carried["preprocessing"]))
            architecture, classes = Architecture("onnx", path.name), tuple(carried["classes"])
            super().__init__(nn.ModuleList([network]), architecture, preprocessing, classes)
            self.thresholds = Thresholds.read(carried["thresholds"])
            self.id = carried.get("model")
            self.has_heatmaps = HEATMAP in carried["outputs"]
        self._run = network.all_outputs

    def assess(self, images: Tensor) -> Assessment:
        return assessment_in(self.all_outputs(images))

    def all_outputs(self, images: Tensor) -> list[Tensor]:
        if images.dtype != torch.uint8 or images.shape[1:] != self.input_shape:
            return self._run(self.network_inputs(images))
        # Not with PyTorch, whose threads would still be spinning when the runtime's start.
        return self._run(torch.from_numpy(images.numpy() / np.float32(255)))
