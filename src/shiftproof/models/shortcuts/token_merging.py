"""Token merging (Bolya et al. 2023) in one step, for DINOv2 and SigLIP as transformers has them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_CLASS_TOKENS = {"Dinov2Layer": 1, "SiglipEncoderLayer": 0}


def merge_tokens(network: nn.Module, blocks: int) -> None:
    """Its last `blocks` see half of the patches. The weights and their names stay as they are."""
    every = [module for module in network.modules() if type(module).__name__ in _CLASS_TOKENS]
    if not 0 < blocks <= len(every):
        raise ValueError(f"it has no {blocks} blocks in which to merge tokens")
    for block in every[:-blocks]:
        vars(block)["forward"] = partial(_unmasked, block)
    first, *others = every[-blocks:]
    vars(first)["forward"] = partial(_through, [first, *others])
    for block in others:
        vars(block)["forward"] = _unchanged
    for module in network.modules():
        if isinstance(module, nn.MultiheadAttention):
            vars(module)["forward"] = partial(_pooled, module)


def _unmasked(block: nn.Module, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    """While exporting, transformers adds a mask that hides nothing, and slows the file."""
    return type(block).forward(block, tokens, None)


def _through(blocks: Sequence[nn.Module], tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    """Each second patch joins the most similar of the others, and gets its output."""
    special = _CLASS_TOKENS[type(blocks[0]).__name__]
    patches = tokens[:, special:]
    directions = F.normalize(patches - patches.mean(dim=1, keepdim=True), dim=2)
    nearest = (directions[:, ::2] @ directions[:, 1::2].mT).argmax(dim=2, keepdim=True)
    joins = (nearest == torch.arange(patches.shape[1] // 2, device=tokens.device)).to(tokens.dtype)
    sizes = 1 + joins.sum(dim=1)
    merged = (patches[:, 1::2] + joins.mT @ patches[:, ::2]) / sizes[..., None]
    # A merged token draws the attention of all that it stands for.
    hidden, mask = torch.cat([tokens[:, :special], merged], dim=1), F.pad(sizes.log(), (special, 0))
    for block in blocks:
        hidden = type(block).forward(block, hidden, mask[:, None, None])
    count, half = patches.shape[1], patches.shape[1] // 2
    places = [*range(special), *(special + i // 2 + half * (1 - i % 2) for i in range(count))]
    unmerged = torch.cat([hidden, joins @ hidden[:, special:]], dim=1)
    return unmerged.index_select(1, torch.tensor(places, device=tokens.device))


def _unchanged(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    return tokens


def _pooled(
    attention: nn.MultiheadAttention, query: Tensor, tokens: Tensor, _same: Tensor
) -> tuple[Tensor, None]:
    """SigLIP's pooling has one query, so the weights are applied to that and not to each token.

    The keys' bias would add the same to every score, which the softmax ignores.
    """
    heads = attention.num_heads, attention.head_dim
    to_query, to_key, to_value = attention.in_proj_weight.chunk(3)
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    asked = F.linear(query[:, 0], to_query, query_bias).unflatten(1, heads) / heads[1] ** 0.5
    sought = (asked.transpose(0, 1) @ to_key.unflatten(0, heads)).transpose(0, 1)
    means = (sought @ tokens.mT).softmax(dim=2) @ tokens
    values = (means.transpose(0, 1) @ to_value.unflatten(0, heads).mT).transpose(0, 1)
    return attention.out_proj(values.flatten(1) + value_bias)[:, None], None
