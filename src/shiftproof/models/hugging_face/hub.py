"""Reading a model's files, from the Hugging Face hub or from a folder."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shiftproof.core.errors import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models.hugging_face.downloads import folder_of
from shiftproof.models.preprocessing import Preprocessing

PREFIX = "hf:"
EMBEDS = "shiftproof_embeds"
"""In a SigLIP's config: its head reads the embedding. Models saved without it read mean patches."""
CLASSIFIES = "shiftproof_classifies"
"""In a config: the network is of the very class that the config names."""
POOLS = "shiftproof_pools"
"""In a config: transformers has no classifier for it, so a head of ours reads its features."""
MARKS = (EMBEDS, CLASSIFIES, POOLS)
_LARGEST_CROPPED = 384  # px. ConvNeXt's processor, which ResNet shares, squashes from here on.


def holds_model(folder: Path) -> bool:
    """Whether transformers wrote it. timm's folders have a `config.json` too."""
    config = folder / "config.json"
    return config.is_file() and b'"model_type"' in config.read_bytes()


@contextmanager
def fetching(name: str) -> Iterator[Any]:
    """Yield transformers, without its progress bars and its report on the new head."""
    import transformers  # It takes seconds, and most commands never need it.

    logging = transformers.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub's client and each model's reader raise many kinds.
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            f"{PREFIX}{name} could not be loaded ({cause}). Download it again, or choose another "
            "--model."
        ) from error
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def read_config(name: str) -> dict[str, Any]:
    """All that builds the network again, as JSON values."""
    with fetching(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(folder_of(name), trust_remote_code=False)
        config.name_or_path = name  # It is saved, and the cache's path is this machine's own.
        has_classifier = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
        if not (has_classifier or _reads_only_images(transformers, config)):
            raise InputError(
                f"{PREFIX}{name} is a {config.model_type} model, which does not classify images. "
                "Choose a vision model, such as hf:facebook/dinov2-small."
            )
        if config.model_type == "timm_wrapper":
            raise InputError(f"{PREFIX}{name} is one of timm's. Give its name without {PREFIX}.")
        settings: dict[str, Any] = json.loads(config.to_json_string(use_diff=False))
    marks = {
        EMBEDS: config.model_type == "siglip" and not classifies(settings),
        CLASSIFIES: config.model_type == "clip" and classifies(settings),
        POOLS: not has_classifier,
    }
    return settings | {mark: True for mark, applies in marks.items() if applies}


def classifies(settings: Mapping[str, Any]) -> bool:
    """Whether the model was published with a head."""
    return any("Classification" in kind for kind in settings.get("architectures") or ())


def _reads_only_images(transformers: Any, config: Any) -> bool:
    kind = transformers.MODEL_MAPPING.get(type(config), None)
    return getattr(kind, "main_input_name", None) == "pixel_values"


def read_preprocessing(name: str) -> Preprocessing:
    with fetching(name) as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder_of(name, images=True), trust_remote_code=False
        )
        settings = processor.to_dict()
        normalises = processor.do_normalize
        mean = tuple(settings["image_mean"]) if normalises else (0.0,) * 3
        std = tuple(settings["image_std"]) if normalises else (1.0,) * 3
        if settings.get("include_top"):  # EfficientNet's divides twice.
            std = tuple(value**2 for value in std)
        preprocessing = Preprocessing(_geometry(settings, len(mean)), mean, std)
        if not _agrees(preprocessing, processor):
            raise InputError(
                f"{PREFIX}{name} prepares its images in a way that is not supported. Use timm's "
                "version of this network."
            )
        return preprocessing


def _agrees(ours: Preprocessing, processor: Any) -> bool:
    """A processor is code, and may do more than its settings say: pad, zoom or swap colours."""
    geometry, down = ours.geometry, Image.linear_gradient("L")
    ramps = Image.merge("RGB", [down.rotate(90), down, Image.new("L", down.size, 32)])
    picture = ramps.resize((512, 384)).convert("RGB" if geometry.channels == 3 else "L")
    theirs = processor(picture, return_tensors="pt")["pixel_values"][0].numpy()
    if theirs.shape != geometry.shape:
        return False
    mean, std = (np.reshape(values, (-1, 1, 1)) for values in (ours.mean, ours.std))
    error = np.abs(theirs * std + mean - geometry.fit(picture) / 255).mean()
    return error < 0.004 + 0.6 / geometry.height  # Rounding, and a crop that is one pixel off.


def _geometry(settings: Mapping[str, Any], channels: int) -> Geometry:
    size = settings["size"]
    edge, squash = size.get("shortest_edge"), not size.get("shortest_edge")
    height, width = (edge, edge) if edge else (size["height"], size["width"])
    fraction = 1.0
    if settings.get("crop_pct"):
        squash = height >= _LARGEST_CROPPED
        fraction = 1.0 if squash else settings["crop_pct"]
    elif settings.get("do_center_crop") and (crop := settings.get("crop_size")):
        # Just under the ratio, so that dividing by it and rounding down gives the size back.
        fraction = 1.0 if crop["height"] >= height else math.nextafter(crop["height"] / height, 0)
        height, width = crop["height"], crop["width"]
    resampling = Image.Resampling(int(settings.get("resample", Image.Resampling.BILINEAR)))
    return Geometry(channels, height, width, fraction, resampling.name.lower(), squash)
