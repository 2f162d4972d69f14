"""A transformers model as a plain network: inputs in, logits out."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few
from shiftproof.models.hugging_face.downloads import folder_of
from shiftproof.models.hugging_face.hub import CLASSIFIES, EMBEDS, MARKS, POOLS, PREFIX, fetching

_CLIP, _MAE = "clip", "vit_mae"
_POOLER = "add_pooling_layer"


class _Wrapped(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        takes = inspect.signature(model.forward).parameters
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & takes.keys(), True)
        # These compare the input's channels with the config's, and anchoring doubles them.
        self._counting = [
            module
            for module in model.modules()
            if hasattr(module, "num_channels") and any(module.children())
        ]
        for module in model.modules():
            if isinstance(module, nn.MultiheadAttention) and module.batch_first:
                module.register_forward_pre_hook(_token_by_token)

    @property
    def classifier_name(self) -> str | None:
        """The last linear layer, where that is plain without running the network."""
        layers = dict(self.named_modules())
        usual = ("head", "model.classifier")
        return next((name for name in usual if isinstance(layers.get(name), nn.Linear)), None)

    def run(self, inputs: Tensor, **more: Tensor) -> Any:
        for module in self._counting:
            vars(module)["num_channels"] = inputs.shape[1]
        return self.model(pixel_values=inputs, **self._options, **more)


def _token_by_token(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Lays out the keys so that they are contiguous once the attention has transposed them.

    A CPU in bfloat16 otherwise copies the weights for each token: 460 MB in SigLIP's pooling.
    """
    if torch.is_autocast_enabled("cpu") and len(inputs) == 3 and inputs[1] is inputs[2]:
        tokens = inputs[1].transpose(0, 1).contiguous().transpose(0, 1)
        return inputs[0], tokens, tokens
    return inputs


class _WithItsHead(_Wrapped):
    def forward(self, inputs: Tensor) -> Tensor:
        return self.run(inputs).logits


class _ImageTower(_Wrapped):
    """That of CLIP or SigLIP, and a linear head on its unit-length embedding."""

    def __init__(self, model: Any, classes: int) -> None:
        super().__init__(model)
        projects = hasattr(model, "visual_projection")
        self._output = "image_embeds" if projects else "pooler_output"
        config = model.config
        self.head = nn.Linear(config.projection_dim if projects else config.hidden_size, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(F.normalize(self.run(inputs)[self._output], dim=1))


class _Pooled(_Wrapped):
    """A backbone, and a linear head on its pooled output, or else on the mean of its patches."""

    def __init__(self, model: Any, classes: int) -> None:
        super().__init__(model.eval())
        config = model.config
        self._patch = config.patch_size if config.model_type == _MAE else None
        side = getattr(config, "image_size", 224)
        sides = side if isinstance(side, list | tuple) else (side, side)
        with torch.no_grad():
            features = self.features(torch.zeros(1, getattr(config, "num_channels", 3), *sides))
        self.head = nn.Linear(features.shape[1], classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))

    def features(self, inputs: Tensor) -> Tensor:
        more = {}
        if self._patch:  # MAE sorts its patches by this noise, and would otherwise draw it.
            count = (inputs.shape[2] // self._patch) * (inputs.shape[3] // self._patch)
            more["noise"] = torch.arange(count, device=inputs.device).expand(inputs.shape[0], -1)
        outputs = self.run(inputs, **more)
        if (pooled := outputs.get("pooler_output")) is not None:
            return pooled.flatten(1)
        hidden = outputs["last_hidden_state"]
        return hidden.mean(dim=1) if hidden.ndim == 3 else hidden.flatten(2).mean(dim=2)


def has_text_tower(settings: Mapping[str, Any]) -> bool:
    return (settings["model_type"] == _CLIP and CLASSIFIES not in settings) or EMBEDS in settings


def build(
    name: str,
    settings: Mapping[str, Any],
    classes: int,
    *,
    pretrained: bool,
    with_its_head: bool = False,
) -> nn.Module:
    """Without `pretrained`, this needs only `settings`, and no connection."""
    with fetching(name) as transformers:
        config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(
            copy.deepcopy({key: value for key, value in settings.items() if key not in MARKS})
        )
        wrapper: Callable[[Any, int], nn.Module] | None = _ImageTower
        if EMBEDS in settings:
            config, kind = config.vision_config, transformers.SiglipVisionModel
        elif has_text_tower(settings):
            config.vision_config.projection_dim = config.projection_dim
            config, kind = config.vision_config, transformers.CLIPVisionModelWithProjection
        elif POOLS in settings:
            wrapper, kind = _Pooled, transformers.MODEL_MAPPING[type(config)]
            if config.model_type == _MAE:
                config.mask_ratio = 0.0
        else:
            config.num_labels = classes
            wrapper, kind = None, _classifier(transformers, config, as_named=CLASSIFIES in settings)
        # Such a layer is often left untrained.
        omits = POOLS in settings and _POOLER in inspect.signature(kind).parameters
        options = {_POOLER: False} if omits else {}
        if pretrained:
            model = _load(kind, name, config, with_its_head, options)
        else:
            model = kind(config, **options)
        wrapped = wrapper(model, classes) if wrapper else _WithItsHead(model)
    return wrapped.float().train()


def _classifier(transformers: Any, config: Any, *, as_named: bool) -> Any:
    """Distilled networks have a second form, with two heads. A new head replaces both."""
    kinds = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    named = (kind for kind in kinds if as_named and kind.__name__ in config.architectures)
    return next(named, kinds[0])


def published_names(whole: nn.Module) -> dict[str, str]:
    """For the weights of each transformers model inside `whole`, their names on the hub.

    transformers renames its modules between releases, but keeps reading those names. A weight that
    it also splits or joins has no such name.
    """
    names = {}
    for place, module in whole.named_modules():
        if isinstance(module, _Wrapped):
            from transformers.core_model_loading import revert_weight_conversion

            # A loaded model remembers how its own file was named, and a rebuilt one cannot.
            model: Any = copy.copy(module.model)
            model._weight_conversions = None
            state, prefix = model.state_dict(), f"{place}.model."
            own = {id(tensor): key for key, tensor in state.items()}
            for key, tensor in revert_weight_conversion(model, dict(state)).items():
                if id(tensor) in own:
                    names[prefix + own[id(tensor)]] = prefix + key
    return names


def _load(
    kind: Any, name: str, config: Any, with_its_head: bool, options: Mapping[str, bool]
) -> nn.Module:
    model, report = kind.from_pretrained(
        folder_of(name, weights=True),
        config=config,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        use_kernels=False,  # On a GPU it would download code, which has no second derivative.
        **options,
    )
    absent = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    if random := sorted(key for key in absent if not _may_be_new(key, with_its_head)):
        raise InputError(
            f"{PREFIX}{name}: its file has no fitting weights for {a_few(random)}, which would "
            "stay random. Download it again, or choose another --model."
        )
    return model


def _may_be_new(key: str, with_its_head: bool) -> bool:
    # BEiT's pretraining has no norm after the pooling. A new one starts with nothing random.
    is_of_the_head = "classifier" in key or "pooler.layernorm" in key
    return (is_of_the_head and not with_its_head) or key.endswith(
        ("num_batches_tracked", "mask_token")
    )
