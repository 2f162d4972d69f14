"""CLIP's zero-shot head: each class's row is the embedding of sentences about it."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.class_names import is_number
from shiftproof.models.hugging_face.hub import fetching

PROMPTS = ("a photo of a {}.",)
_SLOT = "{}"


def check_prompts(prompts: object) -> None:
    is_list = isinstance(prompts, list | tuple) and bool(prompts)
    if not (is_list and all(isinstance(one, str) and _SLOT in one for one in prompts)):  # type: ignore[attr-defined]
        raise InputError(
            f"Each --prompt needs {_SLOT} where the class name goes, as in {PROMPTS[0]!r}, and "
            f"from Python they come in a list; got {prompts!r}."
        )


@torch.no_grad()
def text_head(name: str, classes: Sequence[str], prompts: Sequence[str]) -> Tensor:
    """The weight (K, D): the mean over `prompts`, at unit length, times CLIP's logit scale."""
    with fetching(name) as transformers:
        model = transformers.CLIPModel.from_pretrained(name, dtype=torch.float32).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    longest = model.config.text_config.max_position_embeddings
    rows = []
    for label in classes:
        sentences = [prompt.replace(_SLOT, _in_words(label)) for prompt in prompts]
        tokens = tokenizer(
            sentences, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        pooled = model.text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        rows.append(F.normalize(model.text_projection(pooled), dim=1).mean(dim=0))
    return F.normalize(torch.stack(rows), dim=1) * model.logit_scale.exp()


def are_words(classes: Sequence[str]) -> bool:
    return not all(map(is_number, classes))


def _in_words(label: str) -> str:
    if re.fullmatch(r"n\d{8}", label) and label in _imagenet().label_names():
        return _imagenet().label_name_to_description(label).partition(",")[0]
    return label.replace("_", " ")


@cache
def _imagenet() -> Any:
    return timm.data.ImageNetInfo("imagenet-1k")
