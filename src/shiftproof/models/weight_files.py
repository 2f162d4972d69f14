"""Weights that a user has in a file, and the network that they belong to."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core import formats
from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few

State = Mapping[str, Tensor]

SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
_WRAPPERS = ("module", "_orig_mod")  # DistributedDataParallel's and torch.compile's
_OWNERS = ("model.", "net.", "network.")  # As a training framework names its network.
_USUAL = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"vit_{size}_patch16_224" for size in ("tiny", "small", "base")),
    *("convnext_tiny", "densenet121", "efficientnet_b0", "mobilenetv3_large_100"),
)


def plain_key(key: str) -> str:
    """A weight's name without what wrappers have put in front of it."""
    return re.sub(rf"^(({'|'.join(_WRAPPERS)})\.)+", "", key)


def read_weights(path: Path) -> State:
    """A state dict, alone or inside a checkpoint. A PyTorch file is read as tensors only."""
    if path.suffix.lower() == ".safetensors":
        return {plain_key(key): tensor for key, tensor in formats.read_tensors(path).items()}
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Each way to be something else, or cut short, has its own type.
        if "Unsupported global" in str(error) or "Unsupported class" in str(error):
            raise InputError(
                f"{path}: holds more than weights, and could run code if it were opened. Save only "
                "the weights, with torch.save(model.state_dict(), FILE)."
            ) from error
        raise InputError(
            f"{path}: is no file of PyTorch or safetensors weights, or is damaged. Get it again."
        ) from error
    if isinstance(content, Mapping) and not _is_state(content):
        inside = {key: value for key, value in content.items() if _is_state(value)}
        named = [inside[key] for key in ("state_dict", "model") if key in inside]
        content = [*named, *inside.values()][0] if named or len(inside) == 1 else content
    if not _is_state(content):
        raise InputError(
            f"{path}: has no single state dict. Save one with torch.save(model.state_dict(), FILE)."
        )
    state = {plain_key(str(key)): tensor for key, tensor in content.items()}
    if len({key.partition(".")[0] for key in state}) == 1 and min(state).startswith(_OWNERS):
        return {key.partition(".")[2]: tensor for key, tensor in state.items()}
    return state


def _is_state(content: Any) -> bool:
    is_filled = isinstance(content, Mapping) and bool(content)
    return is_filled and all(map(torch.is_tensor, content.values()))


def recognise(path: Path, state: State) -> str:
    """The timm network that the file or its folder is named after, or a usual one that fits."""
    import timm  # It takes seconds, and only some models need it.

    for word in (path.stem, path.absolute().parent.name):
        for name in (word, re.split(r"[-.]", word)[0]):
            if name in timm.list_pretrained(name) or ("." not in name and timm.is_model(name)):
                return name
    for name in _USUAL:
        with torch.device("meta"):
            network = timm.create_model(name)
        if not _misfits(network, state, network.pretrained_cfg["classifier"]):
            return name
    raise InputError(
        f"{path}: holds weights, but does not say of which network. Name that too, as in "
        f"--model resnet18={path}."
    )


def load_under_head(network: nn.Module, state: State, head: str, origin: Path) -> None:
    """Load all but the layer `head`, and that too if it fits. Nothing else may stay random."""
    if misfits := _misfits(network, state, head):
        raise InputError(
            f"{origin}: its weights do not fit the network: {a_few(misfits)}. Check the network's "
            "name. A transformer also needs the --size that it was trained at."
        )
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    fitting = {key: tensor for key, tensor in state.items() if tensor.shape == shapes.get(key)}
    network.load_state_dict(fitting, strict=False)


def _misfits(network: nn.Module, state: State, head: str) -> list[str]:
    own = network.state_dict()
    return [
        key
        for key in dict.fromkeys([*own, *state])
        if not (key.startswith(f"{head}.") or key.endswith("num_batches_tracked"))
        and not (key in own and key in state and own[key].shape == state[key].shape)
    ]
