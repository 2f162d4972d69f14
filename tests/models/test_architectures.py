import zlib

import pytest
import torch
import torchvision
import toys

from shiftproof import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.models.architectures import OURS, Architecture

CIFAR = Geometry(3, 32, 32)


@pytest.mark.parametrize(
    ("name", "parameters"),
    # The sizes that these networks are known by, for 10 classes.
    [
        ("cifar-resnet18", 11_173_962),
        ("cifar-resnet34", 21_282_122),
        ("cifar-preact-resnet18", 11_172_170),
        ("cifar-wrn-40-2", 2_243_546),
    ],
)
def test_standard_networks_have_their_standard_size(name, parameters):
    network = Architecture.of(name).build(CIFAR, 10)
    assert sum(p.numel() for p in network.parameters()) == parameters


@pytest.mark.parametrize("name", [*OURS, "resnet10t"])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 13, 43), (3, 1, 1)])
def test_any_size_and_grey_work(name, shape):
    network = Architecture.of(name).build(Geometry(*shape), 4).eval()
    assert network(torch.rand(2, *shape)).shape == (2, 4)


def test_a_timm_name_means_timms_network():
    assert Architecture.of("resnet18").build(CIFAR, 10).conv1.kernel_size == (7, 7)


def test_pretrained_weights_bring_their_own_preprocessing():
    published = Architecture.of("timm/resnet18.a1_in1k").published_preprocessing()
    assert published.geometry == Geometry(3, 224, 224, 0.95, "bicubic")
    assert published.mean == (0.485, 0.456, 0.406)


def test_a_former_timm_name_keeps_its_weights_preprocessing():
    architecture = Architecture.of("vit_tiny_patch16_224_in21k")
    assert architecture.has_fixed_size
    assert architecture.published_preprocessing().mean == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224_in21k", "vit_tiny_patch16_224.withdrawn"])
def test_a_saved_name_builds_after_timm_has_renamed_or_withdrawn_it(name):
    with torch.device("meta"):
        assert Architecture("timm", name).build(CIFAR, 10).pos_embed.shape == (1, 5, 192)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("small_cnn", "did you mean 'small-cnn'"),
        ("resnet18.a1_in1", "did you mean 'resnet18.a1_in1k'"),
        ("hf-hub:someone/thing", "Unknown model"),
        (toys.tiny_cnn(), "fresh network"),
    ],
)
def test_what_is_no_model_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        Architecture.of(model)


@pytest.mark.parametrize(
    "builder",
    [
        lambda k: toys.tiny_cnn(k),
        toys.tiny_cnn,
        lambda: toys.tiny_cnn(5),
        torchvision.models.squeezenet1_1,
    ],
)
def test_a_builder_may_take_the_number_of_classes_or_not(builder):
    network = Architecture.of(builder).build(CIFAR, 5, builder=builder).eval()
    assert network(torch.rand(1, 3, 32, 32)).shape == (1, 5)


def frozen_outputs(name):
    """The outputs for weights and an input that follow from their names and shapes alone."""

    def fill(tensor, key):
        waves = (
            torch.arange(tensor.numel(), dtype=torch.float64) * 0.37 + zlib.crc32(key.encode()) % 97
        )
        return waves.square().remainder(7).sin().view(tensor.shape)

    network = Architecture.of(name).build(Geometry(3, 12, 12), 2).double().eval()
    for key, parameter in network.named_parameters():
        parameter.data = fill(parameter, key) / parameter[0].numel() ** 0.5
    return network(fill(torch.empty(1, 3, 12, 12), "input"))[0].tolist()


FROZEN = {
    "quick-cnn": [-0.5675509, -0.4901628],
    "wide-cnn": [-0.574631, -0.4351789],
    "small-cnn": [-0.5476258, -0.305171],
    "slim-cnn": [-0.5829282, -0.6845365],
    "tiny-cnn": [-0.07493608, -0.03838352],
    "wide-stem-cnn": [-0.6007768, -0.501479],
    "large-cnn": [-0.6230751, -0.4774933],
    "cifar-resnet18": [-0.3362397, 1.446849],
    "cifar-resnet34": [-0.4059739, 1.187442],
    "cifar-preact-resnet18": [0.6311558, 0.725042],
    "cifar-wrn-40-2": [1.042006, -0.2725801],
    "small-vit": [1.051733, -0.9247562],
    "mlp": [0.5587319, -0.03217655],
}


@pytest.mark.parametrize("name", OURS)
def test_our_networks_never_change_because_saved_models_name_them(name):
    assert frozen_outputs(name) == pytest.approx(FROZEN[name], rel=1e-4)
