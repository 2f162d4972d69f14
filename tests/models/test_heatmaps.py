import hub_toys
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

from shiftproof import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.evaluation.heatmaps import heatmaps_of, over_picture, overlay
from shiftproof.models.architectures import Architecture
from shiftproof.models.backbone import Backbone
from shiftproof.models.cells import Cells
from shiftproof.models.classifier import Classifier
from shiftproof.models.export import to_onnx
from shiftproof.models.heads import as_backbone, build_head
from shiftproof.models.heatmaps import assess_with_heatmaps
from shiftproof.models.joined import JoinedNetwork
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.shortcuts import Shortcuts

CANVAS = Geometry(3, 32, 32)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def classifier(*members, normal=None, trunk=None, classes=("red", "green", "blue")):
    architecture = Architecture("joined", "toy", {"backbones": [], "normal": normal})
    preprocessing = Preprocessing.unnormalised(CANVAS)
    return Classifier(nn.ModuleList(members), architecture, preprocessing, classes, 1, trunk).eval()


def colour_means():
    return nn.Sequential(nn.AvgPool2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def spots():
    """A large red square at the top right, and a small blue one at the bottom left."""
    images = torch.zeros(1, 3, 32, 32, dtype=torch.uint8)
    images[0, 0, 4:12, 20:28], images[0, 2, 24:28, 4:8] = 255, 255
    return images


def hottest(heatmap):
    """As shares of the height and the width."""
    place = np.unravel_index(np.argmax(np.asarray(heatmap)), heatmap.shape)
    return ((np.array(place) + 0.5) / heatmap.shape).tolist()


RED, BLUE = pytest.approx([0.25, 0.75], abs=0.1), pytest.approx([0.81, 0.19], abs=0.065)


def test_the_map_shows_the_predicted_class_or_the_one_asked_for():
    model = classifier(colour_means())
    assert hottest(own := heatmaps_of(model, spots())[0]) == RED
    assert own.mean().item() == pytest.approx(1 / 16 - (0 + 1 / 64) / 2, abs=1e-5)
    many = heatmaps_of(model, spots().expand(70, -1, -1, -1), torch.tensor([0] * 69 + [2]))
    assert (hottest(many[68]), hottest(many[69])) == (RED, BLUE)


def test_with_a_normal_class_the_map_shows_the_evidence_against_it():
    assert hottest(heatmaps_of(classifier(colour_means(), normal=0), spots())[0]) == BLUE


def test_a_backbones_crop_is_put_back_in_its_place():
    own = Preprocessing.unnormalised(Geometry(3, 24, 24, crop_fraction=0.75))
    network = JoinedNetwork([Backbone(colour_means(), own, CANVAS, readout="logits")], 3, 3)
    network.head.weight.copy_(torch.eye(3))
    assert hottest(heatmaps_of(classifier(network), spots(), torch.tensor([2]))[0]) == BLUE


def test_heads_on_a_trunk_and_ensembles_give_maps():
    heads = [build_head(3, 3) for _ in range(2)]
    under, whole = (
        classifier(*heads, trunk=colour_means()),
        classifier(*(nn.Sequential(*colour_means(), *head) for head in heads)),
    )
    torch.testing.assert_close(heatmaps_of(under, spots()), heatmaps_of(whole, spots()))


@pytest.mark.parametrize(
    "build",
    [
        lambda: torchvision.models.resnet18(num_classes=3),
        lambda: timm.create_model("test_resnet", num_classes=3),
        lambda: timm.create_model(
            "test_vit", num_classes=3, img_size=(64, 96), global_pool="avg", fc_norm=False
        ),
        lambda: timm.models.SwinTransformer(
            (64, 96), num_classes=3, embed_dim=8, depths=(1, 1), num_heads=(1, 1), window_size=4
        ),
    ],
)
def test_under_a_mean_and_a_linear_layer_the_cells_average_to_the_logits(build):
    network = build().eval()
    with Cells(network) as cells:
        logits = network(torch.rand(2, 3, 64, 96))
    outputs = cells.outputs(3)
    assert outputs.shape[2] == 1.5 * outputs.shape[1]
    torch.testing.assert_close(outputs.mean(dim=(1, 2)), logits)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_convnext", {}),
        ("mobilenetv3_small_050", {}),
        ("test_vit", {"img_size": 64, "global_pool": "map", "class_token": False}),
    ],
)
def test_a_cell_goes_through_the_networks_own_head(name, options):
    network, images = timm.create_model(name, num_classes=3, **options), torch.rand(2, 3, 64, 64)
    with Cells(network.eval()) as cells:
        network(images)
    features = network.forward_features(images)
    last = features[..., -1:, -1:] if features.ndim == 4 else features[:, -1:]
    torch.testing.assert_close(cells.outputs(3)[:, -1, -1], network.forward_head(last))


def hub_network(folder, side=32):
    return Architecture.of(f"hf:{folder}").build(Geometry(3, side, side), 3).eval()


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet", "clip", "siglip"])
def test_networks_from_the_hub_give_maps_and_the_same_answers(kind, tmp_path):
    save = getattr(hub_toys, f"save_{kind}", lambda x: hub_toys.save_vision_model(x, kind))
    model, images = classifier(hub_network(save(tmp_path / kind))), torch.rand(2, 3, 32, 32)
    said, maps = assess_with_heatmaps(model, images)
    assert torch.equal(said.log_probabilities, model(images))
    assert (maps.std(dim=(1, 2)) > 0).all()


@pytest.mark.parametrize("merged", [0, 1])
@pytest.mark.parametrize(("row", "column"), [(1, 6), (5, 1)])
def test_the_odd_patch_is_found_where_it_lies(tmp_path, merged, row, column):
    folder = hub_toys.save_vision_model(tmp_path, layerscale_value=0.01)
    network, own = as_backbone(hub_network(folder), CANVAS)[0], Preprocessing.unnormalised(CANVAS)
    backbone = Backbone(network, own, CANVAS, Shortcuts(merged_blocks=merged), "patches")
    backbone.network.fit(backbone.network.tokens(0.5 + torch.rand(20, 3, 32, 32) / 20))
    joined = JoinedNetwork([backbone], 17, 2)
    joined.head.weight.zero_()[1, -1] = 1
    images = 0.5 + torch.rand(1, 3, 32, 32) / 20
    images[0, :, 4 * row : 4 * row + 4, 4 * column : 4 * column + 4] = torch.rand(3, 4, 4) * 3
    model = classifier(joined, normal=0, classes=("good", "bad"))
    heatmap = assess_with_heatmaps(model, images)[1][0]
    if merged:  # It shares its output with the patches that it was merged with.
        assert heatmap[8 * row + 4, 8 * column + 4] > 0.7 * heatmap.max()
    else:
        assert hottest(heatmap) == pytest.approx([(row + 0.5) / 8, (column + 0.5) / 8], abs=0.02)


def test_each_cell_of_a_layout_has_its_own_weights():
    own = Preprocessing.unnormalised(Geometry(3, 112, 112))
    backbone = Backbone(timm.create_model("test_resnet"), own, CANVAS, readout="layout").eval()
    features = backbone(images := torch.rand(1, 3, 32, 32))
    joined = JoinedNetwork([backbone], features.shape[1], 3)
    joined.head.weight.zero_()[0].view(-1, 7, 7)[:, 2, 5] = features.view(-1, 7, 7)[:, 2, 5]
    heatmap = assess_with_heatmaps(classifier(joined), images, torch.tensor([0]))[1][0]
    assert hottest(heatmap) == pytest.approx([2.5 / 7, 5.5 / 7], abs=0.02)


def test_a_network_with_no_feature_map_is_refused():
    with pytest.raises(InputError, match="gives no heat maps"):
        heatmaps_of(classifier(Architecture.of("mlp").build(CANVAS, 3)), spots())


@pytest.mark.parametrize("fit", [{}, {"crop_fraction": 0.8}, {"pad": True}, {"squash": True}])
@pytest.mark.parametrize("size", [(300, 200), (150, 280)])
def test_a_spot_in_the_input_goes_back_to_its_place_in_the_picture(fit, size):
    picture, geometry = Image.new("L", size), Geometry(1, 64, 48, **fit)
    x, y = int(0.4 * size[0]), int(0.7 * size[1])
    picture.paste(255, (x - 2, y - 2, x + 2, y + 2))
    whole = over_picture(geometry.fit(picture)[0].astype(np.float32), geometry, size)
    assert hottest(whole) == pytest.approx([0.7, 0.4], abs=0.02)
    assert whole.shape[1] / whole.shape[0] == pytest.approx(size[0] / size[1], rel=0.02)


def test_only_positive_evidence_is_painted():
    picture, heatmap = Image.new("RGB", (80, 40), "grey"), torch.full((4, 4), -3.0)
    heatmap[0, 3] = -1
    assert overlay(picture, heatmap) == picture
    heatmap[0, 3] = 2
    assert 128 < np.asarray(overlay(picture, heatmap))[0, -1, 0] < 160  # The whole says no.
    heatmap[0, 3] = 50
    painted = np.asarray(overlay(picture, heatmap))
    assert (painted[20:] == 128).all()
    assert painted[0, -1, 0] > 190 > 70 > painted[0, -1, 2]
    assert picture.getcolors() == [(3200, (128, 128, 128))]


@pytest.mark.slow
def test_every_kind_of_member_exports_its_map(tmp_path):
    def member(network, readout, side=32, **shortcuts):
        own = Preprocessing.unnormalised(Geometry(3, side, side))
        network = network if readout == "logits" else as_backbone(network, own.geometry)[0]
        return Backbone(network, own, CANVAS, Shortcuts(**shortcuts), readout).eval()

    dino = hub_toys.save_vision_model(tmp_path / "dino")
    members = [
        member(hub_network(hub_toys.save_siglip(tmp_path / "siglip")), "pooled", merged_blocks=1),
        member(hub_network(dino), "patches"),
        member(timm.create_model("test_resnet"), "layout", 112),
        member(timm.create_model("test_resnet", num_classes=3), "logits"),
    ]
    images = torch.rand(3, 3, 32, 32)
    model = classifier(JoinedNetwork(members, sum(x(images).shape[1] for x in members), 3))
    expected = assess_with_heatmaps(model, images)[1]
    exported = to_onnx(model, "", heatmaps=True)[1](images)[-1]
    torch.testing.assert_close(exported, expected, atol=1e-3, rtol=1e-3)
