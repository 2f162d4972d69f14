import json
import shlex
import shutil
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from safetensors.torch import load_file
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from torch import nn
from torch.utils.data import TensorDataset

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.core.out_folder import locked
from shiftproof.corruptions import corrupt
from shiftproof.methods.base import Method, Parts
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.merging.methods import Merging
from shiftproof.study.execute import runner

pytestmark = pytest.mark.usefixtures("_blank_charts")


def as_tensor(x):
    return torch.from_numpy(x).permute(0, 3, 1, 2)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    toys.write_npz(root / "train.npz", 150)
    toys.write_npz(root / "test.npz", 30, seed=1)
    toys.write_folders(root / "night", 30, seed=2, classes=("Blue", "", "RED"), keep=(0, 2))
    np.savez(root / "other.npz", x=toys.coloured(20, seed=3)[0].mean(axis=3).astype(np.uint8))
    return root


def compare(data, out, **options):
    defaults = {"methods": "erm", "seeds": 1, "model": toys.tiny_cnn, "corruptions": "none"}
    return shiftproof.compare(data / "train.npz", out=out, **toys.QUICK | defaults | options)


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    results = compare(
        data,
        out,
        methods="anchor,erm",
        seeds=3,
        test=data / "test.npz",
        shift={"night": data / "night", "../<b>x</b>": data / "test.npz"},
        anomaly={"other": data / "other.npz"},
        corruptions="quick",
    )
    return out, results


def test_the_results_file_holds_what_was_returned(study):
    out, results = study
    assert json.loads((out / "results.json").read_text()) == results
    assert (results["format"], results["classes"]) == (1, list(toys.CLASSES))
    assert [(run["method"], run["seed"]) for run in results["runs"]] == [
        (method, seed) for method in ("anchor", "erm") for seed in range(3)
    ]
    run = results["runs"][0]
    assert (run["model"], run["steps"]) == ("runs/anchor/seed-0/model", 2 * 8)  # 120 images
    assert 0 < run["train_seconds"] < run["total_seconds"]
    assert results["verdict"]["baseline"] == "erm"
    assert (out / results["recommendation"]["model"] / "model.json").is_file()


@pytest.mark.parametrize("index", [0, 4])
def test_every_figure_follows_from_the_loaded_model(study, index):
    out, results = study
    run = results["runs"][index]
    model = shiftproof.load(out / run["model"], toys.tiny_cnn)

    @torch.no_grad()
    def predict(images):
        return model(images / 255).double().softmax(1).numpy()

    x, y = toys.coloured(30, seed=1)
    clean = predict(as_tensor(x))
    assert run["sets"]["test"]["accuracy"] == pytest.approx(accuracy_score(y, clean.argmax(1)))
    assert run["sets"]["test"]["nll"] == pytest.approx(log_loss(y, clean), abs=1e-4)

    noisy = predict(corrupt(as_tensor(x), "gaussian_noise", 5))
    cell = run["sets"]["corrupted"]["cells"]["gaussian_noise"]["5"]
    assert cell["nll"] == pytest.approx(log_loss(y, noisy), abs=1e-4)
    assert run["sets"]["corrupted"]["n"] == 30 * 15 * 3

    grey = toys.coloured(20, seed=3)[0].mean(axis=3).astype(np.uint8)
    top = np.concatenate([clean, predict(torch.from_numpy(grey)[:, None])]).max(axis=1)
    auroc = roc_auc_score([0] * 30 + [1] * 20, -top)
    assert run["sets"]["anomaly/other"]["scores"]["top-probability"]["auroc"] == pytest.approx(
        auroc, abs=0.01
    )

    x, y = toys.coloured(30, seed=2)  # Its folder lacks the middle class.
    night = run["sets"]["shift/night"]
    expected = log_loss(y[y != 1], predict(as_tensor(x[y != 1])), labels=[0, 1, 2])
    assert night["nll"] == pytest.approx(expected, abs=1e-4)
    assert (night["per_class"][1]["n"], night["per_class"][1]["accuracy"]) == (0, None)


def test_a_sets_name_stays_text_and_inside_the_study(study):
    out, _ = study
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x</b>" not in page
    assert len(list((out / "sets" / "shift").iterdir())) == 2
    assert page.count("data:image/") >= 45


@pytest.mark.slow
def test_another_goal_needs_neither_models_nor_images(study, tmp_path):
    out, results = study
    for path, content in toys.snapshot(out).items():
        if "model" not in path.parts:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content)
    again = shiftproof.write_report(tmp_path, goal="test")
    assert results["verdict"]["sets"] == ["shift/night", "shift/../<b>x</b>"]
    assert again["verdict"]["sets"] == ["test"]
    assert again["runs"] == results["runs"]
    assert "--goal test" in again["command"]
    assert shiftproof.write_report(tmp_path)["verdict"] == results["verdict"]


def test_a_report_comes_from_results_json_alone(study, tmp_path):
    out, results = study
    (tmp_path / "results.json").write_bytes((out / "results.json").read_bytes())
    assert shiftproof.write_report(tmp_path) == results
    assert (tmp_path / "report.html").is_file()
    with pytest.raises(InputError, match="logits were removed"):
        shiftproof.write_report(tmp_path, goal="test")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
def test_every_method_learns_alone_and_all_joined(tmp_path):
    grouped = ("groupdro", "irm", "eiil")
    from_scratch = [name for name, kind in METHODS.items() if not issubclass(kind, Merging)]
    from_scratch.remove("norms")
    methods = [
        *from_scratch,
        "+".join(name for name in from_scratch if name not in ("ensemble", "repulsive", *grouped)),
        *(f"{name}+sam+useful+anchor:per=penalty+ensemble:members=2+dfr" for name in grouped),
        "anchor:per=penalty:target=uniform",
    ]
    x, y = toys.coloured(150)
    y[::50] = 1  # So that the probe has mistakes to find.
    np.savez(tmp_path / "train.npz", x=x, y=y, group=np.arange(150) % 7 == 0)
    data, tmp_path = tmp_path, tmp_path / "study"
    results = compare(data, tmp_path, methods=methods, epochs=12)
    accuracies = {run["method"]: run["sets"]["test"]["accuracy"] for run in results["runs"]}
    assert list(accuracies) == methods
    assert min(accuracies.values()) > 0.9, accuracies
    weights = {
        (tmp_path / run["model"] / "model.safetensors").read_bytes() for run in results["runs"]
    }
    assert len(weights) == len(methods)


def test_methods_share_their_start_and_their_order_of_data(data, tmp_path):
    results = compare(data, tmp_path, methods="erm,smooth:amount=0,ensemble:members=2")
    plain, smooth, ensemble = (
        load_file(tmp_path / run["model"] / "model.safetensors") for run in results["runs"]
    )
    torch.testing.assert_close(smooth, plain, atol=0, rtol=0)
    torch.testing.assert_close(
        {key: ensemble[key] for key in plain if key[0] == "0"},
        {key: plain[key] for key in plain if key[0] == "0"},
    )
    assert not torch.allclose(ensemble["1.0.weight"], plain["0.0.weight"])


@pytest.mark.slow
def test_a_stopped_study_goes_on_to_the_same_result(data, tmp_path, monkeypatch):
    options = {"methods": "erm,anchor", "seeds": 2}
    whole = compare(data, tmp_path / "whole", **options)
    trained, train_run = [], runner.train_run

    def stop_at_the_third(context, spec, seed, *rest):
        trained.append((spec.text, seed))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train_run(context, spec, seed, *rest)

    monkeypatch.setattr(runner, "train_run", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        compare(data, tmp_path / "stopped", **options)
    with pytest.raises(InputError, match="not finished"):
        shiftproof.write_report(tmp_path / "stopped")
    resumed = compare(data, tmp_path / "stopped", **options)
    assert trained == [("erm", 0), ("anchor", 0), ("erm", 1), ("erm", 1), ("anchor", 1)]
    assert [run["sets"] for run in resumed["runs"]] == [run["sets"] for run in whole["runs"]]


def test_more_methods_seeds_and_sets_extend_a_study(data, tmp_path):
    first = compare(data, tmp_path)
    second = compare(data, tmp_path, methods="mixup", seeds=2, shift={"night": data / "night"})
    runs = [(run["method"], run["seed"]) for run in second["runs"]]
    assert runs == [("erm", 0), ("mixup", 0), ("mixup", 1)]
    assert second["runs"][0]["total_seconds"] == first["runs"][0]["total_seconds"]
    assert "shift/night" in second["runs"][0]["sets"]
    assert "erm,mixup" in shlex.split(second["command"])


def test_other_settings_or_data_are_refused_and_nothing_changes(data, tmp_path):
    shift = {"night": data / "night"}
    compare(data, tmp_path, shift=shift)
    before = toys.snapshot(tmp_path)
    for change, message in [
        ({"epochs": 3}, "epochs is 2 there, and 3 here"),
        ({"limit": 50}, "'training data' differs"),
        ({"shift": {"night": data / "test.npz"}}, "'shift/night' differs"),
        ({"shift": {}}, "'shift/night' is there, and is not given here"),
        ({"model": lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 3))}, "model is tiny_cnn"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(data, tmp_path, **{"shift": shift} | change)
    with locked(tmp_path), pytest.raises(InputError, match="another command"):
        compare(data, tmp_path, shift=shift, seeds=2)
    assert toys.snapshot(tmp_path) == before


def test_another_network_of_the_same_name_is_refused(data, tmp_path):
    compare(data, tmp_path, model=lambda: toys.tiny_cnn())
    with pytest.raises(InputError, match="'network' differs"):
        compare(data, tmp_path, model=lambda: toys.tiny_cnn().append(nn.Tanh()))


def test_a_run_that_diverges_is_reported_and_the_others_finish(data, tmp_path):
    results = compare(data, tmp_path, methods="erm,mixup:lr=1e30")
    assert [run["method"] for run in results["runs"]] == ["erm"]
    (failure,) = results["failed_runs"]
    assert failure["method"] == "mixup:lr=1e30"
    assert failure["cause"] in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_run_out_of_memory_stays_on_record_until_it_is_retried(data, tmp_path, monkeypatch):
    def too_much(*_):
        torch.empty(2**60, dtype=torch.uint8)

    compare(data, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("shiftproof.fitting.run.fit_temperature", too_much)
        (failure,) = compare(data, tmp_path, seeds=2)["failed_runs"]
    assert "out of memory" in failure["cause"]
    assert compare(data, tmp_path, methods="mixup")["failed_runs"] == [failure]
    assert compare(data, tmp_path, seeds=2)["failed_runs"] == []


def test_one_method_keeps_one_name_in_a_study(data, tmp_path):
    compare(data, tmp_path, methods="mixup")
    with pytest.raises(InputError, match="is called mixup there"):
        compare(data, tmp_path, methods="mixup:alpha=0.2")


def test_a_report_is_kept_even_when_its_runs_were_removed(data, tmp_path):
    compare(data, tmp_path)
    shutil.rmtree(tmp_path / "runs")
    with pytest.raises(InputError, match="other settings"):
        compare(data, tmp_path, epochs=3)


@pytest.mark.parametrize("option", ["test", "shift"])
def test_a_reported_set_is_never_the_validation_set(tmp_path, option):
    toys.write_folders(tmp_path / "photos/train", 100)
    given = toys.write_folders(tmp_path / "photos/val", 33, seed=1)
    options = toys.QUICK | {"methods": "erm", "seeds": 1, "corruptions": "none"}
    options[option] = given if option == "test" else {"field": given}
    with pytest.warns(InputWarning, match="33 of the data's 33 validation images are copies"):
        results = shiftproof.compare(tmp_path / "photos", out=tmp_path / "study", **options)
    assert results["setup"]["splits"]["validation"] == (10 if option == "test" else 8)


def test_a_trained_network_of_ones_own_is_copied_and_fine_tuned(data, tmp_path):
    network = toys.tiny_cnn()
    start = network[0].weight.detach().clone()
    with pytest.warns(InputWarning, match="same weights each time"):
        compare(data, tmp_path / "new", model=lambda: network)
    options = {"methods": "anchor", "pretrained": True, "size": 8, "lr": 1e-9}
    results = compare(data, tmp_path / "tuned", model=lambda: network, **options)
    state = load_file(tmp_path / "tuned" / results["runs"][0]["model"] / "model.safetensors")
    assert torch.equal(network[0].weight, start)
    torch.testing.assert_close(state["0.network.0.weight"], torch.cat([start, start], dim=1))


def test_a_hidden_warning_still_reaches_the_report(data, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        results = compare(data, tmp_path, methods="anchor:references=9:store=real")
    assert "only 9 references" in results["warnings"][0]


def test_when_every_run_fails_the_folder_can_be_used_again(data, tmp_path):
    with pytest.raises(InputError, match=r"Every run failed.*lower lr"):
        compare(data, tmp_path, lr=1e30)
    assert len(compare(data, tmp_path)["runs"]) == 1


def test_controls_are_named_when_missing_and_added_on_request(data, tmp_path):
    methods = "erm,anchor:per=penalty"
    missing = compare(data, tmp_path, methods=methods)["missing_controls"]
    assert missing == [{"method": "anchor:per=penalty", "control": "erm:epochs=4"}]
    results = compare(data, tmp_path, methods=methods, controls=True)
    assert results["missing_controls"] == []
    assert (results["runs"][-1]["method"], results["runs"][-1]["steps"]) == ("erm:epochs=4", 24)


def test_warnings_are_shown_and_kept(data, tmp_path):
    with pytest.warns(InputWarning) as shown:
        results = compare(data, tmp_path, methods="anchor:references=9:store=real", epochs=8)
    assert results["warnings"] == [str(warning.message) for warning in shown]
    assert len(shown) == 1


def test_a_dataset_and_a_network_that_uses_view(tmp_path):
    class Viewing(nn.Module):
        def __init__(self, classes):
            super().__init__()
            self.conv, self.head = nn.Conv2d(3, 4, 3), nn.Linear(4 * 6 * 6, classes)

        def forward(self, x):
            return self.head(F.relu(self.conv(x)).view(len(x), -1))

    x, y = toys.coloured(150)
    dataset = TensorDataset(as_tensor(x) / 255, torch.from_numpy(y))
    options = toys.QUICK | {"epochs": 15, "corruptions": "none", "methods": ["erm", "anchor"]}
    results = shiftproof.compare(dataset, out=tmp_path, model=Viewing, seeds=1, **options)
    assert results["classes"] == ["0", "1", "2"]
    assert results["setup"]["splits"] == {
        "train": 96,
        "validation": 12,
        "calibration": 12,
        "test": 30,
    }
    assert results["runs"][0]["sets"]["test"]["accuracy"] > 0.9


def test_a_new_method_needs_only_its_parts(data, tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Repeat(Method):
        name, summary = "repeat", "Visits each image several times."
        times: int = 2

        def parts(self, run):
            def plan(examples):
                indices, weights = (
                    t.repeat(self.times) for t in (examples.indices, examples.weights)
                )
                return replace(examples, indices=indices, weights=weights)

            return Parts(plan=plan)

    monkeypatch.setitem(METHODS, "repeat", Repeat)
    results = compare(data, tmp_path, methods="erm,repeat:times=3+anchor")
    assert [run["steps"] for run in results["runs"]] == [12, 36]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
def test_the_demo_compares_the_default_methods(tmp_path, monkeypatch):
    def shortened(data, **options):
        fewer = {"epochs": 2, "limit": 48, "seeds": 1, "corruptions": "none"}
        return shiftproof.compare(data, **options | toys.QUICK | fewer | {"corrupted_images": None})

    monkeypatch.setattr("shiftproof.api.demo.compare", shortened)
    results = shiftproof.demo(out=tmp_path)
    plain, longer, remedy = results["runs"]
    assert (plain["method"], remedy["method"]) == ("erm", "useful+augmix")
    assert (plain["steps"], longer["steps"]) == (6, 12)
    assert results["missing_controls"] == []  # The longer run spends more than the remedy.
    assert set(plain["sets"]) == {"test", "anomaly/bags"}
    assert (results["field"]["images"], results["field"]["labels"]) == (400, 50)
    assert "labels are simulated" in (tmp_path / "field/report.html").read_text("utf-8")
    assert (tmp_path / "field/previous/1/model/model.json").is_file()
