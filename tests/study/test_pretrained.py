import json
import shutil
import sys

import hub_toys
import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import toys
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import shiftproof
from shiftproof import InputError
from shiftproof.data.geometry import Geometry
from shiftproof.fitting import learner
from shiftproof.methods.merging import average, interpolate
from shiftproof.models import saved
from shiftproof.models.hugging_face.hub import read_preprocessing
from shiftproof.models.start import Start

QUICK = toys.QUICK | {"lr": 0.003}
UNCORRUPTED = QUICK | {"corruptions": "none", "seeds": 1}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_blank_charts"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("pretrained")
    toys.write_npz(root / "train.npz", 120)
    toys.write_npz(root / "noisy.npz", 60, seed=1, noise=175)
    hub_toys.save_vision_model(root / "dinov2")
    hub_toys.save_clip(root / "clip")
    return root


@pytest.fixture(scope="module")
def study(root):
    fits, fit = [], learner.Learner.fit

    def counting(self, examples, recipe, *rest):
        fits.append(recipe.lr)
        return fit(self, examples, recipe, *rest)

    methods = "erm,probe,wise,bang,wise:alpha=1,wise:alpha=0,soup:members=2,erm:lr=0.006"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner.Learner, "fit", counting)
        results = shiftproof.compare(
            root / "train.npz",
            out=root / "study",
            model=f"hf:{root / 'dinov2'}",
            methods=methods,
            shift={"noisy": root / "noisy.npz"},
            **UNCORRUPTED,
        )
    return {run["method"]: run for run in results["runs"]}, [lr for lr in fits if lr]


def weights(folder):
    tensors = load_file(folder / "model.safetensors")
    return {key: tensor for key, tensor in tensors.items() if not key.startswith("bank.")}


def same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def images(count=9, **options):
    return torch.from_numpy(toys.coloured(count, **options)[0]).permute(0, 3, 1, 2) / 255


def test_methods_share_their_fine_tuning_and_each_pays_for_it(root, study):
    runs, fits = study
    own = {method: weights(root / "study" / run["model"]) for method, run in runs.items()}
    assert fits == [0.003, 0.003, 0.006, 0.006]  # erm, bang, the soup's second, and erm:lr
    same(own["wise:alpha=0"], own["probe"])
    same(own["wise:alpha=1"], own["erm"])
    same(own["wise"], interpolate(own["probe"], own["erm"], 0.5))
    head = "0.model.classifier.weight"
    for other in ("wise", "erm"):
        assert not torch.equal(own["bang"][head], own[other][head])
    # The second fine-tuning of a soup also has its own order of data.
    assert not torch.equal(
        own["soup:members=2"][head], average([own["erm"], own["erm:lr=0.006"]])[head]
    )
    assert [runs[m]["steps"] for m in ("probe", "erm", "wise", "soup:members=2")] == [0, 10, 10, 20]
    assert runs["wise"]["total_seconds"] > runs["erm"]["train_seconds"] > 0


def test_the_probe_leaves_the_network_alone_and_solves_the_task(root, study):
    run = study[0]["probe"]
    published = transformers.AutoModelForImageClassification.from_pretrained(root / "dinov2")
    probed = shiftproof.load(root / "study" / run["model"]).members[0].model
    same(probed.dinov2.state_dict(), published.dinov2.state_dict())
    assert run["sets"]["test"]["accuracy"] > 0.9


def test_the_curve_is_that_of_the_interpolated_models(root, study):
    runs = study[0]
    found = runs["wise"]["merging"]["sets"]["shift/noisy"]
    model = shiftproof.load(root / "study" / runs["wise"]["model"])
    ends = [weights(root / "study" / runs[method]["model"]) for method in ("probe", "erm")]
    for index, alpha in enumerate(found["alphas"]):
        saved.load_stored(model, interpolate(*ends, alpha))
        top, predicted = model.member_logits(images(60, seed=1, noise=175))[0].softmax(1).max(1)
        assert found["confidence"][index] == pytest.approx(top.mean().item(), abs=1e-5)
        right = predicted.eq(torch.arange(60) % 3).float().mean().item()
        assert found["weight_ensemble"][index] == pytest.approx(right)
    assert runs["probe"]["merging"] is runs["soup:members=2"]["merging"] is None
    assert 'data-merging="bang"' in (root / "study/report.html").read_text()


def test_weights_are_saved_under_the_hubs_names_which_outlast_a_release(root, study):
    probe = weights(root / "study" / study[0]["probe"]["model"])
    assert probe.keys() == {f"0.model.{key}" for key in weights(root / "dinov2")}
    for parent in (root / "study/parents").iterdir():
        assert load_file(parent).keys() == probe.keys()


def test_a_saved_model_needs_neither_the_hub_nor_the_first_files(root, tmp_path):
    source = shutil.copytree(root / "dinov2", tmp_path / "source")
    out = shiftproof.train(root / "train.npz", out=tmp_path / "m", model=source, size=12, **QUICK)
    before = shiftproof.load(out)(images(size=12))
    shutil.rmtree(source)
    same(shiftproof.load(out)(images(size=12)), before)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_the_other_methods_work_from_pretrained_weights(root, tmp_path, kind):
    model = hub_toys.save_vision_model(tmp_path / kind, kind)
    methods = "anchor+wise,sam+useful+bang,forde:members=2+wise,ema+soup:greedy=true:members=2"
    options = UNCORRUPTED | {"methods": methods, "epochs": 6, "size": 12}
    results = shiftproof.compare(root / "train.npz", out=tmp_path / "s", model=model, **options)
    accuracies = [run["sets"]["test"]["accuracy"] for run in results["runs"]]
    assert len(accuracies) == 4
    assert min(accuracies) > 0.8, accuracies


@pytest.mark.parametrize("prompts", [None, ["a {} thing.", "so very {}"]])
def test_the_zero_shot_head_gives_clips_own_logits(root, tmp_path, prompts):
    options = QUICK | {"model": f"hf:{root / 'clip'}", "method": "wise:alpha=0", "prompt": prompts}
    model = shiftproof.load(shiftproof.train(root / "train.npz", out=tmp_path, **options))
    clip = transformers.CLIPModel.from_pretrained(root / "clip")
    processor = transformers.CLIPProcessor.from_pretrained(root / "clip")
    pictures = [Image.fromarray(x) for x in toys.coloured(5, size=10)[0]]
    text = [p.format(name) for name in toys.CLASSES for p in prompts or ["a photo of a {}."]]
    outputs = clip(**processor(text=text, images=pictures, padding=True, return_tensors="pt"))
    expected = outputs.logits_per_image
    if prompts:
        means = F.normalize(outputs.text_embeds.view(3, 2, -1).mean(dim=1))
        expected = clip.logit_scale.exp() * outputs.image_embeds @ means.T
    found = model.member_logits(model.prepare(*images(5, size=10).mul(255).round().byte()))[0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("processor", "settings"),
    [
        ("Bit", {"size": {"shortest_edge": 256}, "crop_size": 224}),
        ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.875}),
        ("ViT", {"size": {"height": 224, "width": 224}}),
    ],
)
def test_preprocessing_is_the_processors(tmp_path, processor, settings):
    theirs = getattr(transformers, f"{processor}ImageProcessor")(**settings)
    theirs.save_pretrained(tmp_path)
    ours = read_preprocessing(str(tmp_path))
    picture = Image.fromarray(toys.coloured(1, size=20)[0][0]).resize((512, 384), Image.BICUBIC)
    pixels = ours.geometry.fit(picture).transpose(1, 2, 0) / 255
    expected = theirs(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    assert np.abs((pixels - ours.mean) / ours.std - expected).mean() < 0.01


@pytest.mark.parametrize("processor", ["Levit", "Donut", "MobileViT", "Perceiver"])
def test_a_processor_that_does_more_than_resize_and_normalise_is_refused(tmp_path, processor):
    getattr(transformers, f"{processor}ImageProcessor")().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not supported"):
        read_preprocessing(str(tmp_path))


@pytest.mark.parametrize("method", ["erm", "anchor", "ensemble:members=2"])
def test_any_saved_model_can_be_probed_on_another_task(root, tmp_path, method):
    first = QUICK | {"model": toys.tiny_cnn, "method": method, "lr": 0.1}
    source = shiftproof.train(root / "train.npz", out=tmp_path / "source", **first)
    x, y = toys.coloured(90, seed=4)
    np.savez(tmp_path / "red.npz", x=x, y=(y == 2).astype(int), classes=["other", "warm"])
    options = QUICK | {"model": source, "build": toys.tiny_cnn, "method": "probe"}
    probed = shiftproof.train(tmp_path / "red.npz", out=tmp_path / "probed", **options)
    before, after = weights(source), weights(probed)
    assert before.keys() == after.keys()
    same(*({k: t for k, t in own.items() if ".5." not in k} for own in (before, after)))
    predicted = shiftproof.load(probed, toys.tiny_cnn)(images()).argmax(dim=1)
    assert predicted.tolist() == [0, 0, 1] * 3


def test_a_saved_model_with_the_same_classes_keeps_its_head(root, study, tmp_path):
    source = root / "study" / study[0]["bang"]["model"]
    options = QUICK | {"model": source, "method": "wise:alpha=0"}
    kept = shiftproof.train(root / "noisy.npz", out=tmp_path / "kept", **options)
    same(weights(kept), weights(source))
    options = UNCORRUPTED | {"model": source, "methods": "probe"}
    results = shiftproof.compare(
        root / "noisy.npz", out=tmp_path / "s", test=root / "train.npz", **options
    )
    assert results["left_out"] == {"test": len(shiftproof.load(source).seen)}


@pytest.mark.parametrize("name", ["w.safetensors", "resnet18-f370.pth", "resnet18=w.pt"])
def test_a_file_of_weights_finds_its_network(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    state = timm.create_model("resnet18", num_classes=5).state_dict()
    if name.endswith("safetensors"):
        save_file(state, name)
    else:
        wrapped = {f"module.{key}": tensor for key, tensor in state.items()}
        torch.save({"state_dict": wrapped, "epoch": 3}, name.rpartition("=")[2])
    start = Start.of(name, None)
    network = start.network(Geometry(3, 32, 32), 3, 0)
    assert (start.architecture.name, start.pretrained) == ("resnet18", True)
    same(network.layer4[1].conv2.weight.detach(), state["layer4.1.conv2.weight"])


@pytest.mark.slow
def test_weights_that_cannot_be_used_get_their_cause(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(toys.tiny_cnn().state_dict(), "tiny.safetensors")
    torch.save(toys.tiny_cnn(), "whole.pt")
    holed = shutil.copytree(root / "dinov2", tmp_path / "holed")
    save_file(
        {k: t for k, t in weights(holed).items() if "cls" not in k}, holed / "model.safetensors"
    )
    transformers.GPT2Config().save_pretrained("gpt")
    (tmp_path / "empty").mkdir()
    for options, message in [
        ({"model": "tiny.safetensors"}, "does not say of which network"),
        ({"model": "slim-cnn=tiny.safetensors", "size": 8}, "do not fit the network: '"),
        ({"model": "whole.pt"}, "could run code"),
        ({"model": "gone.pth"}, "does not exist"),
        ({"model": "hf:./empty"}, "could not be loaded"),
        ({"model": "holed"}, "cls_token.*stay random"),
        ({"model": "gpt"}, "does not classify images"),
        ({"model": root / "dinov2", "prompt": ["a {}"]}, "are for a pretrained CLIP"),
        ({"model": root / "clip", "prompt": ["a cat"]}, "where the class name goes"),
        ({"model": toys.tiny_cnn, "method": "wise"}, "Add --pretrained"),
    ]:
        with pytest.raises(InputError, match=message):
            shiftproof.train(root / "train.npz", out="out", **QUICK | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_photos_start_from_a_pretrained_network_and_say_so(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("shiftproof.fitting.defaults.BEST", f"hf:{root / 'dinov2'}")
    monkeypatch.setattr("shiftproof.study.prepare.eval_sets.MAIN", ("fog", "contrast"))
    photos = toys.write_folders(tmp_path / "photos", 60, size=100)
    results = shiftproof.compare(photos, out=tmp_path / "study", corrupted_images=5)
    assert "starts from the pretrained hf:" in capsys.readouterr().err
    assert [entry["method"] for entry in results["methods"]] == ["erm", "probe", "wise", "bang"]
    assert "--folds 5" in results["command"]
    assert results["recommendation"]["model"].endswith("final/model")
    wise = next(run for run in results["runs"] if run["method"] == "wise")
    assert list(wise["merging"]["sets"]) == ["test", "corrupted"]


def test_merge_equals_wise_and_is_calibrated_again(root, study, tmp_path):
    probe, erm, wise = (root / "study" / study[0][m]["model"] for m in ("probe", "erm", "wise"))
    x, y = toys.coloured(60, seed=5)
    y[::5] = 0
    np.savez(tmp_path / "held.npz", x=x, y=y, classes=toys.CLASSES)
    merged = shiftproof.merge([probe, erm], out=tmp_path / "m", calibrate=tmp_path / "held.npz")
    same(weights(merged), weights(wise))
    model = shiftproof.load(merged)
    assert (model.temperature > 1.2, model.thresholds.images) == (True, 30)
    for alpha, parent in enumerate((probe, erm)):
        end = shiftproof.merge([probe, erm], alpha=alpha, out=tmp_path / str(alpha))
        same(shiftproof.load(end)(images()), shiftproof.load(parent)(images()))


@pytest.mark.slow
def test_merge_names_what_does_not_fit_and_refuses_a_barrier(root, study, tmp_path, monkeypatch):
    options = toys.QUICK | {"model": "slim-cnn", "epochs": 4}
    a, b = (
        shiftproof.train(root / "train.npz", out=tmp_path / str(seed), seed=seed, **options)
        for seed in range(2)
    )
    with pytest.raises(InputError, match=r"unrelated weights.*Merge fine-tunings"):
        shiftproof.merge([a, b], out=tmp_path / "out")
    monkeypatch.setattr(sys.modules["shiftproof.api.merge"], "_LEAST_KINSHIP", -1)
    with pytest.raises(InputError, match="A loss barrier"):
        shiftproof.merge([a, b], out=tmp_path / "out", calibrate=root / "noisy.npz")

    description = json.loads((b / "model.json").read_text())
    description["classes"].reverse()
    (b / "model.json").write_text(json.dumps(description))
    other = root / "study" / study[0]["erm"]["model"]
    for models, message in [([a, b], "class order"), ([a, other], "is slim-cnn"), ([a], "two")]:
        with pytest.raises(InputError, match=message):
            shiftproof.merge(models, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
