"""One study on several processes: this machine's own, and a real Dask cluster on loopback."""

import os
import signal
import threading
import time
from functools import partial

import dask
import pytest
import torch
import toys
from distributed import LocalCluster
from torch.utils.data import TensorDataset

import shiftproof
from shiftproof import InputError
from shiftproof.jobs import pools

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports"),
]


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    toys.write_grouped(root / "train.npz")
    toys.write_folders(root / "test", 5, seed=1)
    return root


def mortal_network(study):
    """The first worker to train it after any checkpoint was written is killed in that step."""
    command = os.getpid()

    def die_once(module, inputs):
        if (
            module.training
            and os.getpid() != command
            and any(study.glob("checkpoints/*/*.safetensors"))
        ):
            try:
                study.with_name("killed").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    def build(classes):
        network = toys.dropout_cnn(classes)
        network.register_forward_pre_hook(die_once)
        return network

    return build


def compare(data, out, **options):
    methods = "erm,useful+ema,wise,bang,probe,mixup:lr=1e30"
    usual = {"methods": methods, "seeds": 2, "model": mortal_network(out), "pretrained": True}
    usual |= {"size": 8, "test": data / "test", "anomaly": {"same": data / "test"}}
    usual["corruptions"] = "none"
    return shiftproof.compare(data / "train.npz", out=out, **toys.QUICK | usual | options)


@pytest.fixture(scope="module")
def alone(data):
    return compare(data, data / "alone")


def assert_same_study(results, out, alone, data):
    assert out.with_name("killed").exists()
    assert toys.outcome(out) == toys.outcome(data / "alone")
    assert [run["sets"]["test"]["n"] for run in results["runs"]] == [5] * 10
    assert results["failed_runs"] == alone["failed_runs"] != []
    assert sorted(results["warnings"]) == sorted(alone["warnings"])


@pytest.mark.slow
def test_three_workers_give_one_processes_study_though_one_is_killed(data, alone, tmp_path):
    results = compare(data, tmp_path / "study", workers=3)
    assert_same_study(results, tmp_path / "study", alone, data)


@pytest.mark.slow
def test_a_dask_cluster_does_too(data, alone, tmp_path):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        results = compare(data, tmp_path / "study", scheduler=cluster.scheduler_address)
        assert_same_study(results, tmp_path / "study", alone, data)

        class DiffersByProcess(TensorDataset):
            def __getitem__(self, index):
                image, label = super().__getitem__(index)
                return image + (os.getpid() != command), label

        command, examples = os.getpid(), toys.examples()
        with pytest.raises(
            InputError, match="A worker disagrees with this command on training data"
        ):
            shiftproof.compare(
                DiffersByProcess(examples.images, examples.labels),
                methods="erm",
                seeds=1,
                scheduler=cluster.scheduler_address,
                out=tmp_path / "other",
                **toys.QUICK,
            )


@pytest.mark.slow
def test_on_dask_a_job_that_only_waited_is_not_blamed_for_a_death():
    jobs = [lambda _: time.sleep(0.3) or os._exit(1), lambda _: "harmless"]
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, threads_per_worker=1, **where) as cluster,
        pools.dask_pool(cluster.scheduler_address) as pool,
    ):
        assert dict(pool.finished(jobs)) == {0: None, 1: "harmless"}


def test_a_run_that_kills_every_worker_fails_alone(data, tmp_path, monkeypatch):
    def first_is_deadly(pool, jobs):
        return [(0, None), *((index, job(None)) for index, job in list(enumerate(jobs))[1:])]

    monkeypatch.setattr(pools._LocalPool, "finished", first_is_deadly)
    results = compare(data, tmp_path / "study", methods="mixup,erm", seeds=1, workers=2)
    assert [run["method"] for run in results["runs"]] == ["erm"]
    assert "died on it" in results["failed_runs"][0]["cause"]
    assert results["runs"][0]["sets"]["test"]["n"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "--workers must be a whole number"),
        ({"workers": 2, "scheduler": "here"}, "Drop --workers or --scheduler"),
        ({"scheduler": "nonsense://"}, "no Dask scheduler answers"),
        ({"scheduler": __file__}, "no Dask scheduler answers"),
        (
            {"workers": 2, "model": partial(lambda lock: toys.tiny_cnn(), threading.Lock())},
            "be sent",
        ),
    ],
)
def test_what_cannot_be_dealt_out_is_refused_before_training(data, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare(data, tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()
