"""Other people's models are fed as they expect, and their scores are read as they are meant."""

import json
import math

import numpy as np
import onnx
import pytest
import torch
import toys
from onnx import TensorProto, helper, numpy_helper
from torch import nn

import shiftproof
from shiftproof import InputError
from shiftproof.core.errors import collected_warnings
from shiftproof.models import saved
from shiftproof.models.loading import load_any
from shiftproof.models.metadata import ModelMetadata

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]

QUIET = {"progress": False, "device": "cpu"}
PLAIN = {"mean": 0, "std": 1}
FORMAT, RANGE = "Image.BitmapPixelFormat", "Image.NominalPixelRange"
BGR_255 = {FORMAT: "Bgr8", RANGE: "NominalRange_0_255"}
IMAGES = torch.from_numpy(toys.coloured(6)[0]).permute(0, 3, 1, 2)
COLOURS = IMAGES.double().mean(dim=(2, 3))
CAFFE = torch.tensor([120, 110, 100])
SMALL = np.eye(3) / 50


def write(path, weights=SMALL, bias=0, last="Identity", about=None, **form):
    """last(mean colour @ weights + bias). `form` has the input's kind, shape and spatial axes."""
    weights, node = np.float32(weights), helper.make_node
    constants = {"w": weights, "b": np.float32(bias), "rows": np.array([-1, len(weights)])}
    nodes = [
        node("Cast", ["x"], ["f"], to=TensorProto.FLOAT),
        node("ReduceMean", ["f"], ["p"], axes=form.get("axes", [2, 3])),
        node("Reshape", ["p", "rows"], ["m"]),
        node("Gemm", ["m", "w", "b"], ["z"]),
        node(last, ["z"], ["y"]),
        node("ArgMax", ["y"], ["index"], axis=1),
        node("Cast", ["index"], ["label"], to=TensorProto.STRING),
        node("Cast", ["index"], ["float_label"], to=TensorProto.FLOAT),
        node("ZipMap", ["y"], ["map"], domain="ai.onnx.ml", classlabels_strings=["z", "b", "m"]),
    ]
    kind, shape = form.get("kind", TensorProto.FLOAT), form.get("shape", ["n", 3, 8, 8])
    outputs = form.get("outputs", ["y"])
    graph = helper.make_graph(
        nodes if "map" in outputs else nodes[:-1],
        "colours",
        [helper.make_tensor_value_info("x", kind, shape)],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    sets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, ir_version=8, opset_imports=sets)
    helper.set_model_props(model, about or {})
    onnx.save(model, path / "m.onnx")
    return path / "m.onnx"


class Function(nn.Module):
    def __init__(self, of_colours):
        super().__init__()
        self.of_colours = of_colours

    def forward(self, x):
        return self.of_colours(x.mean(dim=(2, 3)))


def opened(model, **options):
    size = {"size": 8} if isinstance(model, nn.Module) else {}
    return load_any(model, ModelMetadata(**{"classes": "a,b,c"} | size | options), None)


def assert_logits(model, logits):
    torch.testing.assert_close(model(IMAGES).double(), logits.log_softmax(1), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("file", "options", "taken"),
    [
        ({"about": BGR_255}, {}, COLOURS.flip(1)),
        ({"about": BGR_255}, PLAIN, COLOURS.flip(1)),
        ({"about": {k.upper(): v.lower() for k, v in BGR_255.items()}}, {}, COLOURS.flip(1)),
        ({"about": BGR_255}, {"channel_order": "rgb", "input_range": "0,1"}, COLOURS / 255),
        ({"about": BGR_255}, {"mean": "120,110,100"}, (COLOURS - CAFFE).flip(1)),
        ({"about": {RANGE: "NominalRange_0_255"}}, {"mean": 0, "std": 1 / 255}, COLOURS),
        ({"about": {RANGE: "Normalized_1_1"}, "weights": np.eye(3)}, {}, COLOURS / 127.5 * 50),
        ({"about": {RANGE: "NominalRange_16_235"}}, {}, COLOURS * 219 / 255),
        ({}, {"channel_order": "bgr", "input_range": (0, 255)}, COLOURS.flip(1)),
        ({"kind": TensorProto.UINT8, "shape": [1, 8, 8, 3], "axes": [1, 2]}, {}, COLOURS),
        ({"kind": TensorProto.INT8}, {}, COLOURS - 128),
        ({"kind": TensorProto.INT32}, PLAIN, COLOURS),
        ({"kind": TensorProto.FLOAT16}, {"input_range": "0,255"}, COLOURS),
        ({"shape": [3, 8, 8], "axes": [1, 2]}, {"input_range": "0,255"}, COLOURS),
        ({"kind": TensorProto.UINT8, "shape": ["h", "w", 3], "axes": [0, 1]}, {"size": 8}, COLOURS),
        ({"outputs": ["label", "y"], "last": "Softmax"}, {"input_range": "0,255"}, COLOURS),
        ({"outputs": ["index", "float_label", "y"]}, {"input_range": "0,255"}, COLOURS),
    ],
)  # fmt: skip
def test_an_onnx_file_gets_the_pixels_that_it_asks_for(tmp_path, file, options, taken):
    with collected_warnings() as warnings:
        loaded = opened(write(tmp_path, **file), **options)
    assert warnings == []
    assert_logits(loaded.model, taken / 50)
    saved.save(loaded.model, tmp_path / "saved", {})
    assert_logits(shiftproof.load(tmp_path / "saved"), taken / 50)


def test_grey_images_without_an_axis_of_channels(tmp_path):
    file = write(
        tmp_path, [[0, 0.01, 0.02]], kind=TensorProto.UINT8, shape=["n", 8, 8], axes=[1, 2]
    )
    found = opened(file).model(torch.full((2, 1, 8, 8), 100, dtype=torch.uint8))
    torch.testing.assert_close(found, torch.tensor([[0.0, 1, 2]] * 2).log_softmax(1))


def test_a_map_of_scores_names_the_classes(tmp_path):
    file = write(tmp_path, last="Softmax", about=BGR_255, outputs=["label", "map"])
    model = opened(file, classes=None).model
    assert model.classes == ("z", "b", "m")
    assert_logits(model, COLOURS.flip(1) / 50)


@pytest.mark.parametrize(
    "returns",
    [
        lambda z: (z.argmax(1), z),
        lambda z: {"features": z.repeat(1, 2), "scores": z.softmax(1)},
        lambda z: 100 * z.softmax(1),
    ],
)
def test_a_module_may_take_bgr_and_return_its_label_first(tmp_path, returns):
    loaded = opened(Function(lambda x: returns(x / 50)), channel_order="bgr", input_range="0,255")
    saved.save(loaded.model, tmp_path, {})
    for model in loaded.model, shiftproof.load(tmp_path, lambda: loaded.builder()):
        assert_logits(model, COLOURS.flip(1) / 50)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
@pytest.mark.parametrize("kind", ["onnx", "module"])
def test_one_output_is_the_second_of_two_classes(tmp_path, last, kind):
    """The logit lies between 0 and 1 for every real image, as a probability would."""
    model = write(tmp_path, [[0], [0], [0.8]], 0.1, last)
    if kind == "module":
        model = Function(lambda x: getattr(nn, last)()(0.8 * x[:, 2] + 0.1))
    found = opened(model, classes="red,blue", **PLAIN).model(IMAGES).exp().double()
    blue = (0.8 * COLOURS[:, 2] / 255 + 0.1).sigmoid()
    torch.testing.assert_close(found, torch.stack([1 - blue, blue], 1), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ({"weights": [[1], [0], [0]]}, {"classes": ["blue"]}, "the class at 0 and then"),
        ({"weights": [[1], [0], [0]]}, {}, "Give --classes 2 names"),
        ({"outputs": ["label", "index"]}, {}, "only labels"),
        ({"shape": ["n", 4, 8, 8], "weights": np.ones((4, 3))}, {}, "has 4 channels"),
        ({"weights": -np.eye(3)}, {"outputs": "probabilities"}, "can be negative"),
        ({}, {"input_range": "255"}, "black and white"),
        ({}, {"channel_order": "grb"}, "must be one of rgb, bgr"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(tmp_path, file, options, message):
    with pytest.raises(InputError, match=message):
        opened(write(tmp_path, **file), **PLAIN | options)


def test_doubtful_settings_are_refused_until_an_option_settles_them(tmp_path):
    file = write(tmp_path, about=BGR_255)
    with pytest.raises(InputError, match=r"from 0 to 255.*from -1 to 1.*--input-range 0,1"):
        opened(file, mean=0.5, std=0.5)
    assert opened(file, mean=0.5, std=0.5, input_range="0,1").model.preprocessing.std == (0.5,) * 3
    with pytest.raises(InputError, match=r"--mean is above 1.*--input-range 0,255"):
        opened(write(tmp_path), mean=124, std=58)
    with pytest.raises(InputError, match="Give --outputs probabilities"):
        opened(write(tmp_path, last="Sigmoid"), input_range="0,255")
    unsaid = opened(tmp_path / "m.onnx", input_range="0,255", outputs="logits")
    said = opened(tmp_path / "m.onnx", input_range="0,255", outputs="probabilities")
    assert_logits(said.model, (COLOURS / 50).sigmoid().log())
    flipped = opened(
        tmp_path / "m.onnx", input_range="0,255", channel_order="bgr", outputs="logits"
    )
    assert len({one.fingerprint() for one in (unsaid, said, flipped)}) == 3


def test_logits_that_add_up_to_one_stay_logits_alone_and_in_company(tmp_path):
    file = write(tmp_path, [[4.1, -5.1], [0, 0], [0, 0]], [0.9, 0.1])
    np.savez(tmp_path / "a.npz", x=np.zeros((1, 8, 8, 3), np.uint8), y=[0], classes=["a", "b"])
    options = {"classes": "a,b", "corruptions": "none", **PLAIN, **QUIET}
    results = shiftproof.evaluate(file, test=tmp_path / "a.npz", out=tmp_path / "s", **options)
    nll = math.log(1 + math.exp(-0.8))
    assert results["runs"][0]["sets"]["test"]["nll"] == pytest.approx(nll, abs=1e-5)
    stored = shiftproof.load(tmp_path / "s" / results["runs"][0]["model"])
    both = torch.stack([torch.zeros(3, 8, 8), torch.ones(3, 8, 8)])
    assert -stored(both)[0, 0].item() == pytest.approx(nll, abs=1e-5)


@pytest.mark.parametrize("last", ["Softmax", "Identity"])
def test_a_stored_model_that_names_no_convention_opens_as_it_did(tmp_path, last):
    saved.save(opened(write(tmp_path, last=last, about=BGR_255)).model, tmp_path / "old", {})
    described = saved.describe(tmp_path / "old")
    described["architecture"]["config"] = None
    (tmp_path / "old/model.json").write_text(json.dumps(described))
    assert_logits(shiftproof.load(tmp_path / "old"), COLOURS / 50)


@pytest.mark.parametrize(("encoding", "given"), [("utf-16", None), ("cp1251", "cp1251")])
def test_a_list_of_classes_in_another_encoding(tmp_path, encoding, given):
    (tmp_path / "names.txt").write_bytes("кошка\r\nпёс\r\nёж\r\n".encode(encoding))
    metadata = ModelMetadata(classes=tmp_path / "names.txt", **PLAIN)
    loaded = load_any(write(tmp_path), metadata, None, encoding=given)
    assert loaded.model.classes == ("кошка", "пёс", "ёж")


@pytest.mark.parametrize("command", ["test", "field", "calibrate"])
def test_a_model_at_chance_is_asked_about_its_preprocessing_and_class_order(
    tmp_path, command, recwarn
):
    file, photos = write(tmp_path, about=BGR_255), toys.write_folders(tmp_path / "photos", 30)
    labels = tmp_path / "labels.csv"
    rows = (f"{p.parent.name}/{p.name},{p.parent.name}\n" for p in photos.glob("*/*"))
    labels.write_text("path,label\n" + "".join(rows))

    def asked(out, **options):
        options |= {"classes": toys.CLASSES, "out": tmp_path / out, **QUIET}
        if command == "calibrate":
            shiftproof.calibrate(file, photos, **options)
        elif command == "field":
            shiftproof.evaluate(file, field=photos, labels=labels, **options)
        else:
            shiftproof.evaluate(file, test=photos, corruptions="none", **options)
        return [str(one.message) for one in recwarn if "chance" in str(one.message)]

    assert asked("right") == []
    (warning,) = asked("wrong", channel_order="rgb")
    assert all(word in warning for word in ("33.3%", "preprocessing", "class order"))
