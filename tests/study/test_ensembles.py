import pytest
import torch
import toys
from safetensors.torch import load_file

import shiftproof
from shiftproof.data import spectrum

OPTIONS = toys.QUICK | {"seeds": 1, "model": toys.tiny_cnn, "corruptions": "none"}
pytestmark = pytest.mark.usefixtures("_blank_charts")


@pytest.fixture
def data(tmp_path):
    return toys.write_npz(tmp_path / "data.npz", 150)


@pytest.mark.usefixtures("_only_fog")
def test_a_study_of_ensembles_shares_its_pca_and_reports_on_the_members(
    data, tmp_path, monkeypatch
):
    calls = []

    def counted(*arguments):
        calls.append(arguments)
        return spectrum.principal_components(*arguments)

    monkeypatch.setattr("shiftproof.methods.base.principal_components", counted)
    methods = "erm,ensemble:members=3,forde:members=2,forde:exact=true:mix=0.4+anchor+mixup"
    options = OPTIONS | {"seeds": 2, "corruptions": "quick", "corrupted_images": 6}
    results = shiftproof.compare(data, out=tmp_path / "study", methods=methods, **options)
    assert len(calls) == 1
    assert [run["members"] for run in results["runs"]] == [1, 1, 3, 3, 2, 2, 4, 4]
    for run in results["runs"][2:]:
        for found in run["sets"].values():
            assert found["accuracy_by_members"][-1] == pytest.approx(found["accuracy"])
        cell = run["sets"]["corrupted"]["cells"]["fog"]["3"]
        assert min(cell["gradient_diversity"], cell["weighted_diversity"], cell["epistemic"]) > 0
    page = (tmp_path / "study/report.html").read_text()
    section = page.partition('<section id="members"')[2].partition("</section>")[0]
    assert section.count("<svg") == 4 + 2
    assert section.count("<img") == 4 * (4 + 3 + 5)


@pytest.mark.slow
def test_repulsion_raises_the_diversity_that_it_aims_at(data, tmp_path):
    methods = "ensemble:members=3,forde:members=3:strength=0,forde:members=3:share=1:strength=30"
    results = shiftproof.compare(
        data, out=tmp_path / "s", methods=methods, **OPTIONS | {"epochs": 10}
    )
    plain, idle, repelled = (run["sets"]["test"]["weighted_diversity"] for run in results["runs"])
    assert idle == pytest.approx(plain, abs=1e-3)
    assert repelled > plain + 0.05


HEADS = ("forde:frozen=true", "ensemble:frozen=true+anchor+mixup")


@pytest.mark.parametrize("method", toys.slow_except(HEADS, "forde:frozen=true"))
@pytest.mark.parametrize("network", toys.slow_except(["own", "timm"], "own"))
@pytest.mark.usefixtures("_timm_without_weights")
def test_heads_learn_on_a_trunk_that_never_changes(data, tmp_path, method, network):
    own = toys.tiny_cnn()
    model = (lambda: own) if network == "own" else "test_vit"
    options = OPTIONS | {"model": model, "pretrained": True, "size": 16, "epochs": 15, "lr": 0.01}
    results = shiftproof.compare(data, out=tmp_path / "study", methods=method, **options)
    (run,) = results["runs"]
    assert run["sets"]["test"]["accuracy"] > 0.9
    assert run["validation"]["accuracy"] > 0.9
    state = load_file(tmp_path / "study" / run["model"] / "model.safetensors")
    assert {key.partition(".")[0] for key in state} == {"bank", "trunk", "0", "1", "2", "3"}
    if network == "own":
        for key, tensor in own[:-1].state_dict().items():
            assert torch.equal(state[f"trunk.{key}"], tensor)


@pytest.mark.parametrize(
    ("method", "pretrained", "message"),
    [("forde:frozen=true", False, "Add --pretrained"), ("forde:frozen=true+cutmix", True, "mixup")],
)
def test_what_heads_cannot_do_is_refused_before_training(
    data, tmp_path, method, pretrained, message
):
    options = OPTIONS | {"pretrained": pretrained, "size": 8}
    with pytest.raises(shiftproof.InputError, match=message):
        shiftproof.compare(data, out=tmp_path / "study", methods=method, **options)
    assert not (tmp_path / "study").exists()


def test_a_network_that_cuts_off_its_gradient_is_an_ensemble_but_no_forde(data, tmp_path):
    class Detaching(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.detach().flatten(1))

    options = OPTIONS | {"model": lambda: Detaching(192, 3), "out": tmp_path / "study"}
    with pytest.raises(shiftproof.InputError, match="cuts it off"):
        shiftproof.compare(data, methods="forde", **options)
    found = shiftproof.compare(data, methods="ensemble", **options)["runs"][0]["sets"]["test"]
    assert found["gradient_diversity"] is None
    assert found["epistemic"] > 0


@pytest.mark.usefixtures("_only_fog")
def test_diversity_is_measured_on_the_same_images_at_every_severity(data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "shiftproof.study.prepare.eval_sets.corrupt", lambda images, *_, **__: images
    )
    options = OPTIONS | {"methods": "ensemble", "corruptions": "quick", "corrupted_images": 3}
    sets = shiftproof.compare(data, out=tmp_path / "study", **options)["runs"][0]["sets"]
    clean, unchanged = (sets[name]["gradient_diversity"] for name in ("test", "corrupted"))
    assert clean == pytest.approx(unchanged)
