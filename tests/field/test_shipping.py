"""A model with 8-bit backbones: its size, its cache, its workers and its exports."""

import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from distributed import LocalCluster
from field_toys import QUIET, write_field
from hub_toys import save_vision_model
from toys import QUICK, snapshot, write_folders

import shiftproof
from shiftproof import InputError
from shiftproof.features.extractor import Extractor
from shiftproof.field import folder
from shiftproof.field.members import planning
from shiftproof.models import export
from shiftproof.models.shortcuts import Shortcuts, onnx_form
from shiftproof.models.shortcuts.eight_bit import dequantised

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    root = tmp_path_factory.mktemp("job")
    wide = {"hidden_size": 192, "num_hidden_layers": 2, "initializer_range": 0.05}
    name = str(save_vision_model(root / "dino", **wide))
    data, field = write_folders(root / "train", 60, noise=100), root / "field"
    write_field(field, 40)
    options = QUIET | {
        "field": field,
        "model": name,
        "precision": "int8",
        "fine_tune": False,
        "coverage": 0.9,
    }
    shortcuts = Shortcuts(eight_bit=True, merged_blocks=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(planning.PUBLISHED, name, planning.Published(name, "Toy", 1, 1, 1, shortcuts))
        patch.setattr("shiftproof.models.hugging_face.downloads.is_downloaded", lambda name: True)
        patch.setattr("shiftproof.field.members.loader.Loader.are_small", False)
        patch.setattr(folder, "render", lambda results, path: "")
        results = shiftproof.auto(data, out=root / "out", **options)
        yield SimpleNamespace(**locals(), model=root / "out/model")


def confidences(model, images, **options):
    return np.array([each.confidence for each in shiftproof.predict(model, images, **options)])


def test_its_file_is_a_third_of_the_exact_ones_and_as_large_as_it_was_planned(job, tmp_path):
    exact = shiftproof.auto(job.data, out=tmp_path, **job.options | {"precision": "float32"})
    assert (job.results["setup"]["precision"], exact["setup"]["precision"]) == ("int8", "float32")
    size = job.results["auto"]["megabytes"]
    assert size < 0.35 * exact["auto"]["megabytes"]
    assert size <= job.results["auto"]["backbones"][0]["megabytes"] < 1.3 * size


def test_told_to_predict_reads_no_image_again_and_says_the_same(job, monkeypatch):
    expected = confidences(job.model, job.field)
    monkeypatch.delattr(Extractor, "forward")
    assert confidences(job.model, job.field, cache=True) == pytest.approx(expected, abs=0.01)


def test_the_cache_serves_an_ordinary_network_and_refuses_an_ensemble(job, tmp_path, monkeypatch):
    model = shiftproof.train(job.data, out=tmp_path / "one", **QUICK | {"model": "tiny-cnn"})
    confidences(model, job.field, cache=True)
    monkeypatch.delattr(Extractor, "forward")
    found = confidences(model, job.field, cache=True)
    assert found == pytest.approx(confidences(model, job.field), abs=1e-4)
    several = shiftproof.load(model)
    several.members.append(several.members[0])
    with pytest.raises(InputError, match="Drop --cache"):
        shiftproof.predict(several, job.field, cache=True)


@pytest.mark.slow
def test_it_can_be_fine_tuned_as_a_whole_and_merged_with_that(job, tmp_path):
    options = QUICK | {"model": job.model, "lr": 1e-4}
    tuned = shiftproof.train(job.data, out=tmp_path / "tuned", **options)
    merged = shiftproof.merge([job.model, tuned], out=tmp_path / "merged")
    start, end, mean = (dequantised(shiftproof.load(x)).members for x in (job.model, tuned, merged))
    (name, *_) = (name for name, _ in end.named_parameters() if name.endswith("fc1.weight"))
    start, end, mean = (own.get_parameter(name) for own in (start, end, mean))
    assert 0 < (end - start).abs().max() < 0.01
    torch.testing.assert_close(mean, (start + end) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_its_export_stays_small_and_answers_alike(job, tmp_path, suffix):
    file = shiftproof.export(job.model, out=tmp_path / f"model.{suffix}")
    assert file.stat().st_size / 1e6 < 2 * job.results["auto"]["megabytes"]  # Floats take 3 times.
    if suffix == "onnx":
        differences = confidences(file, job.field) - confidences(job.model, job.field)
        assert np.abs(differences).mean() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("precision", [None, "float32"])
def test_the_export_says_how_far_it_is_from_predict(job, tmp_path, capsys, precision):
    file = tmp_path / "model.onnx"
    shiftproof.export(job.model, out=file, precision=precision, compare_on=job.field)
    said = " ".join(capsys.readouterr().err.split())
    gap = np.abs(confidences(file, job.field) - confidences(job.model, job.field)).max()
    assert "on 40 images: " in said
    assert float(said.rpartition(" ")[2].rstrip(".")) == pytest.approx(gap, rel=0.1, abs=1e-5)
    graph = onnx.load(file)
    assert [entry.version for entry in graph.opset_import] == [18]
    assert any(node.op_type == "MatMulInteger" for node in graph.graph.node) == (precision is None)


@pytest.mark.slow
def test_the_check_of_an_8_bit_export_can_fail(job, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_form, "MOST", 400)  # The largest activations are then clipped.
    with pytest.raises(InputError, match="differ from PyTorch's"):
        export.to_onnx(shiftproof.load(job.model), "")


@pytest.mark.slow
@pytest.mark.parametrize("where", ["workers", "scheduler"])
def test_workers_make_the_very_same_model(job, tmp_path, monkeypatch, where):
    monkeypatch.setenv("SHIFTPROOF_CACHE", str(tmp_path / "cache"))
    read_here, forward = [], Extractor.forward
    monkeypatch.setattr(Extractor, "forward", lambda x, y: read_here.extend(y) or forward(x, y))
    with LocalCluster(n_workers=2 * (where == "scheduler"), **LOOPBACK) as cluster:
        spread = {"workers": 2, "scheduler": cluster.scheduler_address}
        shiftproof.auto(job.data, out=tmp_path / "out", **job.options, **{where: spread[where]})
    assert len(read_here) <= 3  # For the width, and to check the workers.
    assert snapshot(tmp_path / "out/model") == snapshot(job.model)


def test_a_worker_with_other_weights_is_refused(job, tmp_path, monkeypatch):
    name = shutil.copytree(job.name, tmp_path / "backbone")

    def finished(jobs):
        save_vision_model(name, **job.wide | {"initializer_range": 0.5})
        return enumerate(each("cpu") for each in jobs)

    pool = SimpleNamespace(size=1, devices=1, finished=finished)
    monkeypatch.setattr(
        "shiftproof.jobs.pools.WorkerOptions.open_pool", lambda *_: nullcontext(pool)
    )
    monkeypatch.setenv("SHIFTPROOF_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="gives other features"):
        shiftproof.auto(job.data, out=tmp_path / "out", **job.options | {"model": name})
