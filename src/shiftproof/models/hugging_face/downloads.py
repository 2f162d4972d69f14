"""A model's files from the hub. What is in the cache needs no connection, and causes no wait."""

import json
from pathlib import Path

import huggingface_hub

from shiftproof.core.errors import InputError

# The networks that we choose ourselves, at the commits on which our figures were measured.
PINNED = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
WEIGHTS = tuple(
    f"{name}{index}"
    for name in ("model.safetensors", "pytorch_model.bin")
    for index in ("", ".index.json")
)
_VOCABULARIES = ("spiece.model", "tokenizer.json", "tokenizer.model", "vocab.json")


class DownloadError(InputError):
    """No other model may take its place: the cause may pass, and the weaker model would stay."""


def is_downloaded(repository: str) -> bool:
    return _cached(repository, PINNED.get(repository), WEIGHTS) is not None


def fetched(repository: str, names: tuple[str, ...], commit: str | None = None) -> Path:
    """The first of these files that the repository has. Its folder is named after the commit."""
    commit = commit or PINNED.get(repository)
    found = _cached(repository, commit, names) or _downloaded(repository, commit, names)
    if found is None:
        raise InputError(f"huggingface.co/{repository} has no {names[0]}. Check the name.")
    return found


def folder_of(name: str, *, images: bool = False, weights: bool = False, text: bool = False) -> str:
    """A folder with the config of a transformers model, and the parts that are asked for.

    transformers is only ever given a folder. Given a name, it asks the hub about every file, and
    has it convert weights that are not safetensors.
    """
    if Path(name).is_dir():
        return name
    folder = fetched(name, ("config.json",)).parent
    if images:
        fetched(name, ("preprocessor_config.json", "processor_config.json"), folder.name)
    if weights and (index := fetched(name, WEIGHTS, folder.name)).suffix == ".json":
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            fetched(name, (shard,), folder.name)
    has_vocabulary = any((folder / each).is_file() for each in _VOCABULARIES)
    if text and not (has_vocabulary and (folder / "tokenizer_config.json").is_file()):
        for each in (*_VOCABULARIES, "merges.txt", "special_tokens_map.json"):
            _downloaded(name, folder.name, (each,))  # Each kind of tokenizer has some of them.
        fetched(name, _VOCABULARIES, folder.name)
        fetched(name, ("tokenizer_config.json",), folder.name)
    return str(folder)


def _cached(repository: str, commit: str | None, names: tuple[str, ...]) -> Path | None:
    found = (huggingface_hub.try_to_load_from_cache(repository, x, revision=commit) for x in names)
    return next((Path(file) for file in found if isinstance(file, str)), None)


def _downloaded(repository: str, commit: str | None, names: tuple[str, ...]) -> Path | None:
    for name in names:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, name, revision=commit))
        except Exception as error:  # The client, the network and the disk each have their own.
            # The client's own message speaks of the connection, whatever the hub answered.
            cause = error.__cause__ or error
            if getattr(getattr(cause, "response", None), "status_code", None) != 404:
                raise DownloadError(
                    f"huggingface.co/{repository}: cannot be downloaded "
                    f"({' '.join(str(cause).split())[:400]}). Check the name, the connection and "
                    f"the room in {huggingface_hub.constants.HF_HUB_CACHE}, and run the same "
                    "command again. Or give --model a downloaded copy."
                ) from error
    return None
