"""The zero-shot head of CLIP and SigLIP: a class's row is the embedding of sentences about it."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.text import a_few
from shiftproof.data.class_names import is_number, match_key
from shiftproof.models.hugging_face.downloads import folder_of
from shiftproof.models.hugging_face.hub import fetching

PROMPTS = ("a photo of a {}.",)
_SLOT = "{}"
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_SIGNS = {"+": " positive", "-": " negative", "−": " negative"}
_MARKS = {"-": "minus", ".": "point", "#": "sharp", "/": "slash"}

Sentences = tuple[tuple[str, ...], ...]
"""Those about each class."""


def check_prompts(prompts: object) -> None:
    is_list = isinstance(prompts, list | tuple) and bool(prompts)
    if not (is_list and all(isinstance(one, str) and _SLOT in one for one in prompts)):  # type: ignore[attr-defined]
        raise InputError(
            f"Each --prompt needs {_SLOT} where the class name goes, as in {PROMPTS[0]!r}, and "
            f"from Python they come in a list; got {prompts!r}."
        )


def check_descriptions(descriptions: object) -> None:
    if not isinstance(descriptions, Mapping) or not all(
        isinstance(text, str) and text.strip() for pair in descriptions.items() for text in pair
    ):
        raise InputError(
            'describe must give a text for each class that it names, as in describe={"c3": '
            f'"cracked wall"}}; got {descriptions!r}.'
        )


def sentences_about(
    classes: Sequence[str], prompts: Sequence[str] | None, descriptions: Mapping[str, str]
) -> Sentences:
    """A class's description takes the place of its name in each prompt."""
    words = {match_key(label): _in_words(label) for label in classes}
    for label, text in descriptions.items():
        if match_key(label) not in words:
            raise InputError(
                f"--describe: there is no class {label!r}{did_you_mean(label, classes)}. The "
                f"classes are {a_few(classes, most=10)}."
            )
        words[match_key(label)] = re.sub(r"(?i)^an? ", "", text.strip().rstrip("."))
    return tuple(
        tuple(prompt.replace(_SLOT, own) for prompt in prompts or PROMPTS)
        for own in _told_apart(list(words.values()))
    )


@torch.no_grad()
def text_head(name: str, sentences: Sentences) -> Tensor:
    """The weight (K, D): the mean of each class's sentences at unit length, times the logit scale.

    SigLIP's logit bias is left out. It is the same for every class, so a softmax ignores it.
    """
    with fetching(name) as transformers:
        folder = folder_of(name, weights=True, text=True)
        model = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, use_kernels=False
        ).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # SigLIP reads its last position, and was trained on lower case, padded in full and unmasked.
    is_clip = model.config.model_type == "clip"
    rows = []
    for own in sentences:
        tokens = tokenizer(
            [sentence.lower() for sentence in own],
            padding=is_clip or "max_length",
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        mask = tokens["attention_mask"] if is_clip else None
        embedded = model.get_text_features(tokens["input_ids"], mask).pooler_output
        rows.append(F.normalize(embedded, dim=1).mean(dim=0))
    return F.normalize(torch.stack(rows), dim=1) * model.logit_scale.exp()


def no_text_tower(name: str) -> InputError:
    return InputError(
        f"--prompt and --describe are for a pretrained CLIP or SigLIP, not for {name}. Drop them, "
        "or give --model hf:google/siglip-base-patch16-224."
    )


def are_words(classes: Sequence[str]) -> bool:
    return not all(map(is_number, classes))


def _told_apart(names: Sequence[str]) -> list[str]:
    """SigLIP drops punctuation. Where nothing else parts two names, it is spelt out."""
    signed = [re.sub(r"(?<=\w)[-−+](?=\s|$)", lambda x: _SIGNS[x[0]], name) for name in names]
    heard = [" ".join(_PUNCTUATION.sub("", name).lower().split()) for name in signed]
    counts = Counter(heard)
    return [
        " ".join(_PUNCTUATION.sub(_spelt, name).split()) if counts[own] > 1 else name
        for name, own in zip(signed, heard, strict=True)
    ]


def _spelt(mark: re.Match[str]) -> str:
    name = _MARKS.get(mark[0]) or unicodedata.name(mark[0]).lower().removesuffix(" sign")
    return f" {name.replace('-', ' ')} "


def _in_words(label: str) -> str:
    if re.fullmatch(r"n\d{8}", label) and label in _imagenet().label_names():
        return _imagenet().label_name_to_description(label).partition(",")[0]
    return label.replace("_", " ")


@cache
def _imagenet() -> Any:
    import timm  # It takes seconds, and only some models need it.

    return timm.data.ImageNetInfo("imagenet-1k")
