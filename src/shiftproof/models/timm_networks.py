"""timm's networks: their names, their listed preprocessing, and building them."""

from collections.abc import Collection, Mapping
from typing import Any

from torch import nn

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.data.geometry import Geometry
from shiftproof.models.hugging_face.downloads import WEIGHTS, fetched
from shiftproof.models.hugging_face.hub import PREFIX
from shiftproof.models.preprocessing import Preprocessing


def checked_name(name: str, ours: Collection[str]) -> str:
    """The present name in timm's registry. `ours` are the other names, for the message."""
    import timm  # It takes seconds, and only some models need it.

    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        hint = did_you_mean(name, [*ours, *timm.list_models()])
        raise InputError(
            f"Unknown model {name!r}{hint}. Give a timm name, {PREFIX}NAME, a saved model, a "
            f"file of weights, or one of {', '.join(ours)}."
        )
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        known = timm.list_pretrained(name.partition(".")[0] + ".*")
        raise InputError(
            f"Unknown weights {name!r}{did_you_mean(name, known)}. Drop the part after the dot "
            "to get timm's default."
        ) from error
    return _present_name(name)


def listing(name: str) -> dict[str, Any]:
    """What timm lists for these weights."""
    import timm

    config = timm.get_pretrained_cfg(_present_name(name))
    return (config or timm.models.PretrainedCfg()).to_dict()


def build(name: str, geometry: Geometry, classes: int, *, pretrained: bool) -> nn.Module:
    import timm

    # A hub address is no name: a model file may not fetch one.
    if not timm.is_model(name):
        raise InputError(
            f"Unknown model {name!r}: timm {timm.__version__} has no such network. Install the "
            "version of timm that the model's model.json names."
        )
    options: dict[str, Any] = {"num_classes": classes, "in_chans": geometry.channels}
    listed, size = listing(name), (geometry.height, geometry.width)
    if listed["fixed_input_size"] and size != tuple(listed["input_size"][1:]):
        options["img_size"] = size if size[0] != size[1] else size[0]
    if pretrained and (repository := listed.get("hf_hub_id")):
        own: str = listed.get("hf_hub_filename") or ""
        safe = own.replace("pytorch_", "").removesuffix(".bin") + ".safetensors"
        commit = fetched(repository, (safe, own) if own else WEIGHTS[::2]).parent.name
        # Given a commit that it has in its cache, the hub's client asks nothing.
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{repository}@{commit}"}
    try:
        return timm.create_model(_present_name(name), pretrained=pretrained, **options)
    except Exception as error:  # The hub's client and timm's networks raise many kinds.
        if pretrained:
            raise InputError(
                f"The pretrained weights of {name} could not be loaded ({error}). "
                "Check --size, or give --model a file of weights."
            ) from error
        raise InputError(
            f"{name} cannot be built for {size[0]} × {size[1]} px ({error}). "
            "Choose another --size or --model."
        ) from error


def timm_preprocessing(listed: Mapping[str, Any]) -> Preprocessing:
    import timm

    config = timm.data.resolve_data_config(pretrained_cfg=dict(listed))
    channels, height, width = config["input_size"]
    geometry = Geometry(
        channels,
        height,
        width,
        crop_fraction=min(config["crop_pct"], 1.0),
        interpolation=config["interpolation"],
        # Squashing, like timm's rare padded mode, keeps the whole picture in view.
        squash=config["crop_mode"] != "center",
    )
    return Preprocessing(geometry, tuple(config["mean"]), tuple(config["std"]))


def _present_name(name: str) -> str:
    """A saved model may outlive its name or its tag. timm lists nothing under a former name."""
    import timm

    network = name.partition(".")[0]
    if renamed := timm.models.get_deprecated_models().get(network):
        return renamed
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError:
        return network
    return name
