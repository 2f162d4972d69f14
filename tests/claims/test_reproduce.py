import json
import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
import toys
from devices.simulated import simulated
from hub_toys import save_vision_model
from PIL import Image

import shiftproof
from shiftproof import InputError
from shiftproof.api import reproduce
from shiftproof.claims import best_recipe
from shiftproof.claims.claim import ClaimContext
from shiftproof.claims.forde_toy import MiniBatches
from shiftproof.claims.measures import anchored, corrupted
from shiftproof.claims.multicolor import MultiColor
from shiftproof.claims.studies import Studies
from shiftproof.claims.useful_toy import Toy
from shiftproof.core.progress import Progress
from shiftproof.corruptions import corrupt
from shiftproof.corruptions.catalogue import MAIN
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.data.readers import named
from shiftproof.data.reading import Reading
from shiftproof.data.sources import open_data
from shiftproof.fitting.run import RunError
from shiftproof.methods.spec import parse_spec, parse_specs
from shiftproof.study.execute import runner

EXPERIMENTS = {
    (claim.name, scale): experiment
    for claim in reproduce.CLAIMS.values()
    for scale, experiment in claim.experiments.items()
    if isinstance(experiment, Studies)
}
pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, "PNG")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A few generated images in each published layout."""
    root = tmp_path_factory.mktemp("root")
    toys.write_npz(root / "cifar10n-train.npz", 200)
    for seed, split in enumerate(("train", "valid", "test")):
        toys.write_folders(root / "cinic10" / split, 45, seed)

    tiny, lines = root / "tiny-imagenet-200", []
    for index, (image, label) in enumerate(zip(*toys.coloured(60), strict=True)):
        if index < 48:
            save(tiny / f"train/n0{label}/images/n0{label}_{index}.JPEG", image)
            (tiny / f"train/n0{label}/n0{label}_boxes.txt").write_text("0\t0\t7\t7\n")
        else:
            save(tiny / f"val/images/val_{index}.JPEG", image)
            lines.append(f"val_{index}.JPEG\tn0{label}\t0\t0\t7\t7\n")
    (tiny / "val/val_annotations.txt").write_text("".join(reversed(lines)))

    lines = ["img_id,img_filename,y,split,place,place_filename\n"]
    for index, image in enumerate(toys.coloured(96)[0]):
        save(root / f"waterbirds/001.Gull/{index}.jpg", image)
        lines.append(
            f"{index},001.Gull/{index}.jpg,{index % 2},{index // 32},{index // 2 % 2},/o\n"
        )
    (root / "waterbirds/metadata.csv").write_text("".join(lines))

    for seed, domain in enumerate(("photo", "art_painting", "cartoon", "sketch")):
        toys.write_folders(root / "pacs" / domain, 45, seed)
    for seed, domain in enumerate(("real", "sketch", "clipart", "painting")):
        toys.write_folders(root / "domainnet" / domain, 18, seed)
    ids = ("n01440764", "n01443537", "n01484850")
    for seed, name in enumerate(("/train", "/val", "-r", "-a", "-sketch")):
        toys.write_folders(root / f"imagenet{name}", 45, seed, ids)
    toys.write_folders(root / "imagenetv2-matched-frequency-format-val", 9, 5, "012")

    (root / "stl10_binary").mkdir()
    (root / "stl10_binary/class_names.txt").write_text("\n".join(toys.CLASSES))
    for seed, split in enumerate(("train", "test")):
        x, y = toys.coloured(45, seed, size=96)
        x.transpose(0, 3, 2, 1).tofile(root / f"stl10_binary/{split}_X.bin")
        (y + 1).astype(np.uint8).tofile(root / f"stl10_binary/{split}_y.bin")
    return root


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    class Cifar:
        def __init__(self, root, train, download):
            self.data, self.targets = toys.coloured(200 if train else 30, seed=2 + train)
            self.classes = toys.CLASSES

    monkeypatch.setattr(corrupted, "MAIN", ("fog",))
    monkeypatch.setattr(corrupted, "bar_levels", lambda *sides: ("lines",))
    monkeypatch.setattr(torchvision.datasets, "CIFAR10", Cifar)
    monkeypatch.setattr(torchvision.datasets, "CIFAR100", Cifar)
    monkeypatch.setattr(torchvision.datasets.STL10, "_check_integrity", lambda self: True)


def shrunk(study):
    """The declared data, alteration and recipe, for two steps of a tiny network."""
    training = replace(
        study.training,
        model=toys.tiny_cnn,
        pretrained=any("bang" in method for method in study.methods),
        size=8,
        epochs=1,
        batch_size=16,
        limit=32,
    )
    return replace(study, training=training, seeds=1)


@pytest.fixture(autouse=True)
def _small_settings(monkeypatch):
    """The methods keep their names, and their settings are cut to what 32 images allow."""

    def parse(texts):
        cuts = {
            r"(epochs?)=(\d+)": lambda own: f"{own[1]}={1 + int(own[2]) // 128}",  # Two may differ.
            r"members=\d+": "members=2",
            "=100": "=20",
        }
        cut = texts
        for pattern, smaller in cuts.items():
            cut = [re.sub(pattern, smaller, text) for text in cut]
        return [replace(parse_spec(new), text=old) for old, new in zip(texts, cut, strict=True)]

    monkeypatch.setattr("shiftproof.claims.study.parse_specs", parse)


def run(monkeypatch, name, scale, experiment, **options):
    claim = replace(reproduce.CLAIMS[name], **{scale: experiment})
    monkeypatch.setitem(reproduce.CLAIMS, name, claim)
    return shiftproof.reproduce(name, scale=scale, device="cpu", progress=False, **options)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Shared, as claims share their studies."""
    return tmp_path_factory.mktemp("claims")


@pytest.mark.parametrize(
    "which", toys.slow_except(EXPERIMENTS, ("anchor-references", "small")), ids="-".join
)
def test_every_experiment_runs_on_files_in_its_layout(which, root, out, monkeypatch):
    """One seed decides nothing. `test_outcomes` has the results that do."""
    name, scale = which
    declared = EXPERIMENTS[name, scale]
    for study in declared.studies:
        parse_specs(study.methods)
    first, *others = map(shrunk, declared.studies)
    others = [study.of(*study.methods[:2]) for study in others]  # Their data is what differs.
    experiment = replace(declared, studies=[first, *others])
    result = run(monkeypatch, name, scale, experiment, out=out, data_root=root)
    expected = [(study.name, method) for study in experiment.studies for method in study.methods]
    assert [(row["study"], row["method"]) for row in result["figures"]] == expected
    assert all(row["runs"] for row in result["figures"])
    assert {finding["outcome"] for finding in result["findings"]} == {"too small to tell"}
    assert result["complete"]
    folder = out / f"{name}-{scale}"
    assert Image.open(folder / "plot.png").width > 500
    assert len((folder / "table.md").read_text().splitlines()) == len(expected) + 2


def test_a_studys_name_always_means_the_same_settings():
    studies = [replace(x.of(), seeds=1) for own in EXPERIMENTS.values() for x in own.studies]
    by_name = {study.name: study for study in studies}
    assert [study.name for study in studies if study != by_name[study.name]] == []


def test_a_second_call_trains_nothing_and_the_table_is_the_studys(root, tmp_path, monkeypatch):
    declared = EXPERIMENTS["useful-groups", "small"]
    study = replace(shrunk(declared.studies[0].of("erm", "dfr")), seeds=3)
    arguments = (monkeypatch, "useful-groups", "small", replace(declared, studies=[study]))
    first = run(*arguments, out=tmp_path, data_root=root)
    monkeypatch.setattr(runner, "train_run", None)
    assert run(*arguments, out=tmp_path, data_root=root) == first
    results = json.loads((tmp_path / "studies" / study.name / "results.json").read_text())
    worst = [r["sets"]["test"]["worst_group_accuracy"] for r in results["runs"]]
    assert first["figures"][1]["runs"]["Worst group"] == pytest.approx(worst[3:])
    (finding,), standing = first["findings"], results["verdict"]["methods"][1]
    assert [finding[key] for key in ("value", "low", "high")] == pytest.approx(
        [standing[key] for key in ("gain", "low", "high")]
    )
    assert results["command"].startswith("shiftproof reproduce useful-groups --scale small")


@pytest.mark.slow
def test_corrupted_figures_are_those_that_evaluate_gives_with_no_temperature(
    root, tmp_path, monkeypatch
):
    monkeypatch.setattr(corrupted, "MAIN", MAIN)
    declared = EXPERIMENTS["forde-corruptions", "small"]
    study = shrunk(declared.studies[0].of("ensemble:members=3"))
    experiment = replace(declared, studies=[study])
    result = run(
        monkeypatch, "forde-corruptions", "small", experiment, out=tmp_path, data_root=root
    )
    (model,) = tmp_path.glob("studies/*/runs/*/seed-0/model")
    described = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(described | {"temperature": 1.0}))
    options = {"test": "cifar10", "build": toys.tiny_cnn, "device": "cpu", "progress": False}
    audited = shiftproof.evaluate(model, out=tmp_path / "audit", **options)["runs"][0]["sets"]
    found = [own for (own,) in result["figures"][0]["runs"].values()]
    expected = [audited["corrupted"][key] for key in ("accuracy", "nll", "ece")]
    assert found == pytest.approx([*expected, audited["test"]["accuracy"]], abs=1e-6)


@pytest.mark.slow
def test_the_search_reports_the_best_on_held_out_corruptions(root, tmp_path, monkeypatch):
    declared = best_recipe.CLAIMS[0].small
    parse_specs(declared.candidates)
    search = replace(
        declared, study=shrunk(declared.study), candidates=["erm:lr=1e-9", "augmix"], rivals=[]
    )
    result = run(monkeypatch, "best-recipe", "small", search, out=tmp_path, data_root=root)
    *reported, stuck, trained = result["figures"]
    assert stuck["runs"]["Held-out corruptions"] < trained["runs"]["Held-out corruptions"]
    assert [row["method"] for row in reported] == ["erm", "augmix"]
    assert not list(tmp_path.glob("studies/*/runs/erm-lr*/*/logits/claims/main*"))


def test_a_file_of_unlabelled_anomalies_stands_in_for_their_set(tmp_path, monkeypatch):
    np.savez(tmp_path / "cifar100-test-2000.npz", x=np.full((9, 8, 8, 3), 255, np.uint8))
    monkeypatch.setattr(torchvision.datasets, "CIFAR100", None)
    declared = EXPERIMENTS["anchor-masking", "small"]
    experiment = replace(declared, studies=[shrunk(declared.studies[0].of("anchor:mask=0"))])
    options = {"out": tmp_path / "out", "data_root": tmp_path}
    (row,) = run(monkeypatch, "anchor-masking", "small", experiment, **options)["figures"]
    assert row["runs"]["Anomaly AUROC"][0] > 0.9


@pytest.mark.parametrize("store", ["real", "synthetic"])
def test_references_that_are_put_in_later_are_those_that_training_keeps(store, tmp_path):
    place = ClaimContext(tmp_path, tmp_path, "cpu", Progress(visible=False), "")
    methods = ("anchor:store=real", "anchor")
    declared = EXPERIMENTS["anchor-synthetic", "small"].studies[0]
    study = replace(shrunk(declared.of(*methods)), seeds=2).run(place)
    runs = {kind: study.runs(x)[1] for kind, x in zip(("real", "synthetic"), methods, strict=True)}
    (other,) = runs.keys() - {store}
    expected = anchored.spread_auroc("", "cifar100").read(study, runs[store])
    assert anchored.spread_auroc("", "cifar100", store).read(study, runs[other]) == expected
    torch.testing.assert_close(
        anchored._model(study, runs[other], store).members.state_dict(),
        study.model(runs[store], folded=False).members.state_dict(),
    )


def test_each_image_gets_one_corruption_in_turn(monkeypatch):
    monkeypatch.setattr(corrupted, "MAIN", ("contrast", "brightness"))
    images = torch.from_numpy(toys.coloured(8)[0]).permute(0, 3, 1, 2)
    found = corrupted.corrupted_once(Pixels.of(images))
    for index, cell in {1: ("contrast", 3), 5: ("brightness", 5), 6: ("contrast", 1)}.items():
        assert torch.equal(found[index], corrupt(images, *cell)[index])


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "device"), [("small", "cpu"), ("paper", "cuda")])
def test_fordes_heads_learn_and_are_trained_once(scale, device, root, tmp_path, monkeypatch):
    model = f"hf:{save_vision_model(tmp_path / 'vit')}"
    declared = reproduce.CLAIMS["forde-transfer"].experiments[scale]
    experiment = replace(declared, model=model, members=3, width=16, epochs=15, seeds=2)
    place = ClaimContext(tmp_path, root, device, Progress(visible=False), "")
    with simulated(device) if device == "cuda" else nullcontext():
        first = experiment.run(place)
        monkeypatch.setattr("shiftproof.claims.forde_transfer.fit", None)
        assert experiment.run(place).rows == first.rows
    plain, repelled = (row["runs"] for row in first.figures)
    assert min(plain["Clean"] + repelled["Clean"]) > 0.9
    assert plain["Corrupted NLL"] != repelled["Corrupted NLL"]
    assert len(first.findings) == 3 + len(declared.anomalies)


@pytest.mark.slow
@pytest.mark.parametrize("name", reproduce.MAIN)
def test_each_main_claim_runs_on_a_simulated_gpu(name, tmp_path, monkeypatch):
    declared = EXPERIMENTS[name, "gpu"]
    experiment = replace(declared, studies=[*map(shrunk, declared.studies)])
    monkeypatch.setitem(reproduce.CLAIMS, name, replace(reproduce.CLAIMS[name], gpu=experiment))
    with simulated("cuda") as device:
        shiftproof.reproduce(name, scale="gpu", out=tmp_path, data_root=tmp_path, progress=False)
    assert device.operations > 1000
    assert reproduce.main_claims_left(tmp_path) == [x for x in reproduce.MAIN if x != name]


def test_a_main_claim_with_a_failed_run_is_still_to_do(tmp_path, monkeypatch):
    declared, train_run = EXPERIMENTS["anchor-corruptions", "gpu"], runner.train_run

    def short_of_memory(context, spec, *arguments):
        if spec.text != "erm":
            raise RunError("it ran out of memory")
        return train_run(context, spec, *arguments)

    monkeypatch.setattr(runner, "train_run", short_of_memory)
    experiment = replace(declared, studies=[*map(shrunk, declared.studies)])
    run(monkeypatch, "anchor-corruptions", "gpu", experiment, out=tmp_path, data_root=tmp_path)
    assert reproduce.main_claims_left(tmp_path) == list(reproduce.MAIN)


@pytest.mark.slow
def test_fordes_toy_spreads_its_members(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftproof.claims.forde_toy.STEPS", 60)
    result = run(monkeypatch, "forde-minibatch", "small", MiniBatches(2, "1 s"), out=tmp_path)
    plain, *repelled = (row["gradient_diversity"] for row in result["figures"])
    assert max(plain) < np.min(repelled)


@pytest.mark.slow
def test_the_toy_needs_no_data(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftproof.claims.useful_toy_model.STEPS", 120)
    result = run(monkeypatch, "useful-toy", "small", Toy(2, "1 s"), out=tmp_path)
    assert [row["recall"]["mean"] >= 0.95 for row in result["figures"]] == [True] * 4


def test_the_theory_has_its_polynomials(tmp_path):
    result = shiftproof.reproduce("diversification-theory", out=tmp_path, progress=False)
    assert [finding["outcome"] for finding in result["findings"]] == ["holds"] * 3
    assert [row[1] for row in result["table"][1:5]] == [
        "1 − 5p³/27",
        "1 − 2p⁵/81 − 17p⁶/729",
        "1 − 4p⁴/81 − p⁵/27",
        "1 − 4p⁴/81 − 8p⁵/243",
    ]


@pytest.mark.slow
def test_multicolor_networks_follow_a_single_spurious_feature(tmp_path, monkeypatch):
    class Blank:
        classes = range(10)

        def __init__(self, root, train, download):
            self.data, self.targets = np.full((500, 28, 28), 99, np.uint8), np.arange(500) % 10

    monkeypatch.setattr(torchvision.datasets, "MNIST", Blank)
    monkeypatch.setattr("shiftproof.claims.multicolor_model.STEPS", 30)
    experiment = MultiColor(2, 500, "1 s")
    options = {"out": tmp_path / "out", "data_root": tmp_path}
    result = run(monkeypatch, "multicolor-mnist", "small", experiment, **options)
    for row in result["figures"][5:]:
        assert row["accuracy"][1] == pytest.approx(1 - 0.9 * row["p"], abs=0.06)


def test_missing_data_is_named_before_anything_trains(tmp_path, monkeypatch):
    declared = EXPERIMENTS["useful-limits", "small"]
    experiment = replace(declared, studies=[*map(shrunk, reversed(declared.studies))])
    with pytest.raises(InputError, match=r"cifar10n-train.npz does not exist.*random_label1"):
        run(monkeypatch, "useful-limits", "small", experiment, out=tmp_path, data_root=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "scale", "message"),
    [
        ("useful-toys", "small", "did you mean 'useful-toy'"),
        ("useful-toy", "large", "small, gpu, paper"),
        ("useful-limits", "paper", "no experiment at the paper scale. Give --scale small"),
        ("anchor-capacity", "small", "Give --scale paper"),
    ],
)
def test_unknown_claims_and_scales_are_refused(name, scale, message):
    with pytest.raises(InputError, match=message):
        shiftproof.reproduce(name, scale=scale)


@pytest.mark.parametrize("name", ["stl10", "cinic10", "tiny-imagenet", "imagenet"])
def test_published_layouts_keep_images_with_their_labels(name, root):
    assert name in named.NAMES
    for source in open_data(name, reading=Reading(data_root=root)).values():
        read = source.read(Geometry(3, 8, 8))
        strongest = read.images[:].float().mean(dim=(2, 3)).argmax(dim=1)
        assert (2 - strongest).tolist() == read.labels.tolist()


def test_waterbirds_has_its_four_groups_and_a_broken_table_is_named(root, tmp_path):
    test = open_data("waterbirds", reading=Reading(data_root=root))["test"].read(Geometry(3, 8, 8))
    assert test.names[1] == "001.Gull/65.jpg"
    assert test.group_names[test.groups[1]] == "waterbird on land"
    (tmp_path / "waterbirds").mkdir()
    (tmp_path / "waterbirds/metadata.csv").write_text("file;label\n1.jpg;0\n")
    with pytest.raises(InputError, match=r"metadata.csv: is missing, or not as published"):
        open_data("waterbirds", reading=Reading(data_root=tmp_path))
