"""The model folder: `model.safetensors` and `model.json`. Loading runs no code from it."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core import files, formats
from shiftproof.core.errors import InputError
from shiftproof.core.folders import without_folders
from shiftproof.core.modes import default_modes
from shiftproof.core.seeds import global_seed
from shiftproof.core.version import __version__
from shiftproof.data.geometry import Geometry
from shiftproof.models.abstention import FROM_FEATURES, Thresholds
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction
from shiftproof.models.architectures import Architecture, Builder
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier
from shiftproof.models.conventions import AsLogits
from shiftproof.models.foreign import OnnxNetwork
from shiftproof.models.heads import as_backbone, build_head
from shiftproof.models.hugging_face.networks import published_names
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.unfilled import unfilled

FORMAT = 1
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
NETWORK = "network-{}.safetensors"
BANK = "bank."
_TRUNK = "trunk"
_LIBRARIES = {"timm": "timm", "huggingface": "transformers"}
_OF_THE_MODEL = (
    *("format", "architecture", "members", "frozen_trunk", "anchoring", "classes"),
    *("preprocessing", "temperature", "thresholds", "versions", "seen", "request"),
    "calibrated_on",
)


def versions() -> dict[str, str]:
    used = {"shiftproof": __version__, "torch": str(torch.__version__), "timm": version("timm")}
    if transformers := sys.modules.get("transformers"):
        used["transformers"] = transformers.__version__
    return used


def save(model: Classifier, folder: Path, training: Mapping[str, Any]) -> None:
    """Write a new model folder. `training` says how the model was made, and is only kept."""
    first = model.members[0]
    preprocessing = model.preprocessing
    description = {
        "format": FORMAT,
        "architecture": without_folders(asdict(model.architecture)),
        "members": len(model.members),
        "frozen_trunk": model.trunk is not None,
        "anchoring": asdict(first.prediction) if isinstance(first, AnchoredNetwork) else None,
        "classes": model.classes,
        "preprocessing": asdict(preprocessing.geometry)
        | {"mean": preprocessing.mean, "std": preprocessing.std},
        "temperature": model.temperature,
        "thresholds": asdict(model.thresholds),
        **without_folders(training),
        "versions": versions(),
        "seen": " ".join(sorted(model.seen)),
        "calibrated_on": " ".join(sorted(model.calibrated_on)),
    }
    bank = model.bank.state_dict(prefix=BANK) if model.bank else {}
    weights = as_stored(model, weighted_parts(model).state_dict())
    formats.write_tensors(folder / WEIGHTS, weights | bank, FORMAT)
    formats.write_json(folder / DESCRIPTION, description)  # Last: it makes the folder a model.


def weight_files(folder: Path) -> list[Path]:
    """A model that `auto` has replaced keeps each network in a file that others may share."""
    return [folder / WEIGHTS, *sorted(folder.glob(NETWORK.format("*")))]


def copy(source: Path, folder: Path) -> None:
    for file in (*weight_files(source), source / DESCRIPTION):
        files.write_bytes(folder / file.name, file.read_bytes())


def fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in (*weight_files(folder), folder / DESCRIPTION):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def model_id(folder: Path) -> str:
    """Short and stable. The description holds values that were fitted to these very weights."""
    return hashlib.sha256((folder / DESCRIPTION).read_bytes()).hexdigest()[:12]


@default_modes()
def load(path: str | os.PathLike[str], build: Builder | None = None) -> Classifier:
    """Open a saved model on the CPU, in eval mode.

    Args:
        path: A model folder.
        build: For a network of your own, the function that was given as `model` in training.

    Returns:
        A module from float images (N, C, H, W) in [0, 1], at the model's size, to calibrated
        log-probabilities (N, classes). It has `.classes`, `.input_shape`, `.prepare`, and
        `.assess`, which also says whether to abstain.
    """
    model = load_as_trained(Path(path), build)
    model.origin = Path(path), build
    may_fold = model.thresholds.anomaly_score != "spread"
    for index, member in enumerate(model.members):
        if may_fold and isinstance(member, AnchoredNetwork) and member.prediction.predict == "one":
            model.members[index] = member.folded()
    return model.place(torch.device("cpu")).eval()


def load_as_trained(folder: Path, build: Builder | None) -> Classifier:
    """Open a saved model with its anchored members unfolded."""
    description = describe(folder)
    state = {k: x for file in weight_files(folder) for k, x in formats.read_tensors(file).items()}
    bank = {key.removeprefix(BANK): state.pop(key) for key in list(state) if key.startswith(BANK)}
    # Building draws weights, which must not move the caller's own draws.
    with formats.expecting_our_format(folder / DESCRIPTION), global_seed(0):
        try:
            with nullcontext() if build else unfilled():  # A user's code may keep what it draws.
                model = _build(description, state, build, folder)
        except RuntimeError as error:  # From PyTorch, for a network that cannot be.
            raise ValueError(error) from error
        model.id = model_id(folder)
        model.thresholds = Thresholds.read(description["thresholds"])
        model.seen = frozenset(str(description.get("seen", "")).split())
        model.calibrated_on = frozenset(str(description.get("calibrated_on", "")).split())
        model.bank = FeatureBank(bank) if bank else None
        if model.thresholds.anomaly_score in FROM_FEATURES and not bank:
            raise ValueError("the features of its reference set are missing")
        if model.thresholds.anomaly_score == "spread" and not model.has_spread:
            raise ValueError("it has no references to take the spread over")
    try:
        load_stored(model, state)
    except RuntimeError as error:
        if library := _LIBRARIES.get(model.architecture.source):
            with formats.expecting_our_format(folder / DESCRIPTION):
                was = description["versions"][library]
            if was != versions()[library]:
                raise InputError(
                    f"{folder}: its weights fit the network of {library} {was}, but not that of "
                    f"{versions()[library]}. Install the first."
                ) from error
        if model.architecture.source not in ("custom", "module"):
            raise formats.damaged(folder / WEIGHTS, f"it does not fit {DESCRIPTION}") from error
        raise InputError(
            f"{folder}: its weights do not fit the network from `build`. "
            "Pass the function that it was trained with."
        ) from error
    for member in model.members:
        # Release 0.1.0 did not store whether a foreign network returns probabilities.
        if isinstance(member, AsLogits) and member.convention.probabilities is None:
            member.settle(model.preprocessing, len(model.classes), None)
    return model.place(torch.device("cpu")).eval()


def describe(folder: Path) -> dict[str, Any]:
    """The content of a model's `model.json`."""
    if not (folder / DESCRIPTION).is_file():
        found = sorted(folder.glob(f"runs/*/*/model/{DESCRIPTION}"))
        example = f", such as {found[0].parent}" if found else ""
        cause = f"holds no {DESCRIPTION}" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}. Give the folder of a saved model{example}.")
    return formats.read_json(folder / DESCRIPTION, FORMAT)


def provenance(folder: Path) -> dict[str, Any]:
    """What `save` was told of how the model was made."""
    return {key: value for key, value in describe(folder).items() if key not in _OF_THE_MODEL}


def weighted_parts(model: Classifier) -> nn.Module:
    """The weights' names begin with the member's number, or with `trunk`."""
    parts = nn.ModuleDict(dict(model.members.named_children()))
    if model.trunk is not None:
        parts[_TRUNK] = model.trunk
    return parts


def as_stored(model: Classifier, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Weights of `model`, under the names that they have in a file."""
    names = published_names(weighted_parts(model))
    return {names.get(key, key): tensor for key, tensor in state.items()}


def load_stored(model: Classifier, stored: Mapping[str, Tensor]) -> None:
    parts = weighted_parts(model)
    names = {published: own for own, published in published_names(parts).items()}
    parts.load_state_dict({names.get(key, key): tensor for key, tensor in stored.items()})


def _build(
    description: Mapping[str, Any], state: Mapping[str, Tensor], build: Builder | None, folder: Path
) -> Classifier:
    architecture = Architecture(**description["architecture"])
    is_ours_to_build = architecture.source in (
        "shiftproof",
        "timm",
        "huggingface",
        "joined",
        "onnx",
    )
    if not is_ours_to_build and build is None:
        raise InputError(
            f"{folder}: holds the weights of your own network ({architecture.name}), but not its "
            "code. From Python, pass the function that builds it as `build`."
        )
    layout = dict(description["preprocessing"])
    mean, std = (tuple(map(float, layout.pop(key))) for key in ("mean", "std"))
    geometry = Geometry(**layout)
    classes = tuple(description["classes"])
    temperature = float(description["temperature"])
    if not 0 < temperature < torch.inf or not len(mean) == len(std) == geometry.channels:
        raise ValueError("its temperature or normalisation is impossible")
    if len(classes) < 2 or not all(isinstance(name, str) for name in classes):
        raise ValueError("its classes are no list of names")
    if description["members"] != max(1, len({key.partition(".")[0] for key in state} - {_TRUNK})):
        raise ValueError("its two files disagree on the number of members")

    new_member: Callable[[], nn.Module] = partial(
        architecture.build, geometry, len(classes), builder=build
    )
    if architecture.source == "onnx":
        new_member = partial(
            AsLogits, OnnxNetwork(state["0.network.file"]), architecture.convention
        )
    backbone = None
    if description.get("frozen_trunk"):
        backbone, features = as_backbone(new_member(), geometry)
        new_member = partial(build_head, features, len(classes))
    members = nn.ModuleList()
    for index in range(description["members"]):
        network = new_member()
        if description["anchoring"] is not None:
            references = state[f"{index}.references"].clone()
            network = AnchoredNetwork(network, references, Prediction(**description["anchoring"]))
        members.append(network)
    preprocessing = Preprocessing(geometry, mean, std)
    return Classifier(members, architecture, preprocessing, classes, temperature, backbone)
