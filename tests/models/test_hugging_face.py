import json
import shlex
import shutil

import backbone_toys
import hub_toys
import pytest
import torch
import torch.nn.functional as F
import toys
import transformers
from backbone_toys import LEVIT, SHARP, TEXT
from safetensors.torch import load_file
from typer.testing import CliRunner

import shiftproof
from shiftproof import InputError
from shiftproof.cli.app import app
from shiftproof.data.geometry import Geometry
from shiftproof.models.heads import as_backbone
from shiftproof.models.start import Start

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]
STUDY = toys.QUICK | {"corruptions": "none", "seeds": 1}
LABELS = {"id2label": dict(enumerate(toys.CLASSES))}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    toys.write_npz(root / "train.npz", 60)
    toys.write_npz(root / "test.npz", 9, seed=1)
    hub_toys.save_clip(root / "clip")
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(root / "clip")
    backbone_toys.save_siglip(root / "siglip")
    return root


def pictures(size=8):
    return torch.from_numpy(toys.coloured(9, seed=1, size=size)[0]).permute(0, 3, 1, 2) / 255


@torch.no_grad()
def their_zero_shot(folder, sentences):
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if model.config.model_type == "siglip":
        ids = tokenizer(sentences, padding="max_length", return_tensors="pt")["input_ids"]
        tokens = {"input_ids": ids}
    else:
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
    return model(**tokens, pixel_values=pictures() * 2 - 1).logits_per_image.log_softmax(dim=1)


def saved_logits(study, run):
    return load_file(study / run["model"] / "../logits/test.safetensors")["logits"][0]


def close(found, expected):
    assert expected.std() > 0.01
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_evaluate_with_class_names_gives_transformers_own_logits(root, tmp_path, family):
    source = shutil.copytree(root / family, tmp_path / "source")
    results = shiftproof.evaluate(
        f"hf:{source}",
        classes=toys.CLASSES,
        describe={"Red": "A ripe tomato."},
        test=root / "test.npz",
        corruptions="none",
        out=tmp_path / "out",
        progress=False,
    )
    words = ("blue", "green", "ripe tomato")
    expected = their_zero_shot(source, [f"a photo of a {word}." for word in words])
    (run,) = results["runs"]
    close(saved_logits(tmp_path / "out", run).log_softmax(dim=1), expected)
    shutil.rmtree(source)
    close(shiftproof.load(tmp_path / "out" / run["model"])(pictures()), expected)
    assert "--describe 'Red=A ripe tomato.'" in results["command"]


def test_calibrate_takes_a_prompt_and_descriptions(root, tmp_path):
    text = {"classes": toys.CLASSES, "prompt": ["so {}"], "describe": {"green": "grass"}}
    folder = shiftproof.calibrate(
        root / "siglip", root / "train.npz", out=tmp_path / "model", progress=False, **text
    )
    found = shiftproof.load(folder).member_logits(pictures())[0].log_softmax(dim=1)
    close(found, their_zero_shot(root / "siglip", ["so blue", "so grass", "so red"]))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_descriptions_reach_compare_from_a_config_and_from_the_repeat_command(
    root, tmp_path, family
):
    config = tmp_path / "study.toml"
    config.write_text(
        f"model = ['hf:{root / family}']\nmethods = 'wise:alpha=0'\nseeds = 1\n"
        f"test = '{root / 'test.npz'}'\ncorruptions = 'none'\nprompt = ['so very {{}}']\n"
        "[describe]\nblue = 'clear sky'\n"
    )
    words = ["compare", str(root / "train.npz"), "--config", str(config), "--describe", "red=a=b"]
    expected = their_zero_shot(root / family, ["so very clear sky", "so very green", "so very a=b"])
    for out in (tmp_path / "first", tmp_path / "again"):
        ran = CliRunner().invoke(app, [*words, "--out", str(out)])
        assert ran.exit_code == 0, ran.output
        results = json.loads((out / "results.json").read_text())
        close(saved_logits(out, results["runs"][0]).log_softmax(dim=1), expected)
        words = shlex.split(results["command"])[1:-2]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_a_zero_shot_model_exports(root, tmp_path, family):
    import onnxruntime

    options = toys.QUICK | {"model": f"hf:{root / family}", "method": "wise:alpha=0"}
    folder = shiftproof.train(root / "train.npz", out=tmp_path / "model", **options)
    session = onnxruntime.InferenceSession(shiftproof.export(folder, out=tmp_path / "model.onnx"))
    found = session.run(None, {session.get_inputs()[0].name: pictures().numpy()})[0]
    expected = their_zero_shot(root / family, [f"a photo of a {name}." for name in toys.CLASSES])
    tempered = (expected / shiftproof.load(folder).temperature).log_softmax(dim=1)
    torch.testing.assert_close(torch.from_numpy(found), tempered, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "config", "side"),
    [
        ("DeiTForImageClassificationWithTeacher", transformers.DeiTConfig(**SHARP, **LABELS), 8),
        ("LevitForImageClassificationWithTeacher", transformers.LevitConfig(**LEVIT, **LABELS), 32),
        ("LevitForImageClassification", transformers.LevitConfig(**LEVIT, **LABELS), 32),
        (
            "CLIPForImageClassification",
            transformers.CLIPConfig(text_config=TEXT, vision_config=SHARP, **LABELS),
            8,
        ),
    ],
    ids=["deit-teacher", "levit-teacher", "levit", "clip"],
)
def test_a_classifier_is_the_class_that_its_config_names(tmp_path, kind, config, side):
    theirs = backbone_toys.save(tmp_path / "source", kind, config, side)
    test = toys.write_npz(tmp_path / "test.npz", 9, seed=1, size=side)
    results = shiftproof.evaluate(
        tmp_path / "source", test=test, corruptions="none", out=tmp_path / "out", progress=False
    )
    with torch.no_grad():
        expected = theirs(pixel_values=pictures(side) * 2 - 1).logits
    close(saved_logits(tmp_path / "out", results["runs"][0]), expected)
    network = Start.of(tmp_path / "source", None).network(Geometry(3, side, side), 5, 0)
    assert network(pictures(side)).shape == (9, 5)


BARE = {
    "DINOv3ViTModel": (transformers.DINOv3ViTConfig(**SHARP), lambda m, x: m(x).pooler_output),
    "ViTMAEForPreTraining": (
        transformers.ViTMAEConfig(**SHARP, decoder_hidden_size=16, decoder_num_hidden_layers=1),
        lambda m, x: m.vit(x).last_hidden_state.mean(dim=1),
    ),
    "SiglipVisionModel": (
        transformers.SiglipVisionConfig(**SHARP),
        lambda m, x: m(x).pooler_output,
    ),
    "CLIPVisionModel": (transformers.CLIPVisionConfig(**SHARP), lambda m, x: m(x).pooler_output),
    "CLIPVisionModelWithProjection": (
        transformers.CLIPVisionConfig(**SHARP),
        lambda m, x: m.vision_model(x).pooler_output,
    ),
    "BeitForMaskedImageModeling": (
        transformers.BeitConfig(**SHARP, vocab_size=8, use_mask_token=True),
        lambda m, x: F.layer_norm(m.beit(x).last_hidden_state[:, 1:].mean(dim=1), [16], eps=1e-12),
    ),
}


@pytest.mark.parametrize("kind", BARE)
@torch.no_grad()
def test_a_model_with_no_classifier_is_a_backbone(tmp_path, kind):
    config, their_features = BARE[kind]
    theirs = backbone_toys.save(tmp_path, kind, config)
    theirs.config.mask_ratio = 0.0
    geometry, start = Geometry(3, 8, 8), Start.of(f"hf:{tmp_path}", None)
    backbone, width = as_backbone(start.network(geometry, 3, 0), geometry)
    state = torch.get_rng_state()
    found = backbone(pictures())
    assert torch.equal(state, torch.get_rng_state())
    assert width == 16
    close(found, their_features(theirs, pictures()))
    with pytest.raises(InputError, match="has features but no classes"):
        shiftproof.evaluate(tmp_path, test=tmp_path / "x.npz", out=tmp_path.parent / kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["DINOv3ViTModel", "ViTMAEForPreTraining"])
def test_such_a_backbone_trains_at_another_size_loads_alone_and_exports(root, tmp_path, kind):
    backbone_toys.save(tmp_path / "source", kind, BARE[kind][0])
    options = toys.QUICK | {"model": tmp_path / "source", "method": "wise", "size": 12}
    folder = shiftproof.train(root / "train.npz", out=tmp_path / "model", **options)
    shutil.rmtree(tmp_path / "source")
    answers = shiftproof.load(folder)(pictures(12)).argmax(dim=1)
    assert answers.eq(torch.arange(9) % 3).sum() >= 7
    assert shiftproof.export(folder, out=tmp_path / "model.onnx").is_file()


def test_a_model_that_reads_no_images_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is a bert model"):
        Start.of(f"hf:{tmp_path}", None)


@torch.no_grad()
def test_siglip_in_bfloat16_does_not_copy_its_pooling_weights_for_each_token(root):
    geometry = Geometry(3, 8, 8)
    start = Start.of(f"hf:{root / 'siglip'}", pretrained=True)
    network = as_backbone(start.network(geometry, 2, 0), geometry)[0].eval()
    width = (exact := network(pictures())).shape[1]
    with torch.profiler.profile(record_shapes=True) as seen, torch.autocast("cpu", torch.bfloat16):
        rounded = network(pictures())
    shapes = [shape for event in seen.events() for shape in event.input_shapes]
    weights = [shape for shape in shapes if shape[-2:] == [width, 2 * width]]
    assert {len(shape) for shape in weights} == {2}
    assert F.cosine_similarity(rounded.float(), exact).min() > 0.99
