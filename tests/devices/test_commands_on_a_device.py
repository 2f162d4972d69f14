"""The main commands on a simulated accelerator, and on a real one where there is one."""

from contextlib import nullcontext

import pytest
import torch
import toys
from devices.simulated import DeviceFault, simulated
from field_toys import answer, write_field
from hub_toys import save_clip, save_vision_model

import shiftproof
from shiftproof.methods.catalogue import METHODS
from shiftproof.models.loading import load_any
from shiftproof.models.metadata import ModelMetadata
from shiftproof.training.hardware import choose_device

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_short_reports", "_only_fog"),
]

REAL = choose_device(None).type
QUICK = {"epochs": 2, "batch_size": 16, "progress": False}
MERGING = ("probe", "wise", "bang", "soup:members=2", "norms")
VARIANTS = (
    "forde:members=2:exact=true",
    "repulsive:members=2:space=feature",
    "sam:adaptive=true",
    "anchor+augmix+mixup+ema",
)
FROM_SCRATCH = [
    f"{name}:members=2" if name in ("ensemble", "forde", "repulsive") else name
    for name in METHODS
    if name not in {text.partition(":")[0] for text in MERGING}
]


@pytest.fixture(
    params=[
        pytest.param("cuda", marks=pytest.mark.slow),
        pytest.param("mps", marks=pytest.mark.slow),
        *([pytest.param("real", marks=pytest.mark.accelerator)] if REAL != "cpu" else []),
    ]
)
def device(request):
    if request.param != "real" and REAL != "cpu":
        pytest.skip("a real accelerator is present")
    with nullcontext() if request.param == "real" else simulated(request.param) as mode:
        yield REAL if mode is None else request.param
    assert mode is None or mode.operations > 100


def labels(model, images, device):
    return [each.label for each in shiftproof.predict(model, images, device=device)]


def test_every_method_trains_and_is_measured(device, tmp_path):
    results = shiftproof.compare(
        toys.write_grouped(tmp_path / "data.npz"),
        shift={"other": toys.write_npz(tmp_path / "other.npz", 40, seed=1)},
        anomaly={"noise": toys.write_npz(tmp_path / "noise.npz", 20, seed=2, noise=10)},
        methods=[*FROM_SCRATCH, *VARIANTS],
        model=toys.dropout_cnn,
        seeds=1,
        corruptions="none",
        out=tmp_path / "study",
        **QUICK,
    )
    assert (results["setup"]["device"], results["failed_runs"]) == (device, [])
    assert len(results["runs"]) == len(FROM_SCRATCH) + len(VARIANTS)


def test_a_pretrained_network_is_tuned_and_averaged(device, tmp_path):
    results = shiftproof.compare(
        toys.write_folders(tmp_path / "data", 90),
        methods=[*MERGING, "anchor", "forde:members=2:frozen=true", "forde:members=2"],
        model=str(save_clip(tmp_path / "clip")),
        pretrained=True,
        corruptions="none",
        seeds=1,
        out=tmp_path / "study",
        **QUICK,
    )
    assert (results["setup"]["device"], results["failed_runs"]) == (device, [])


def test_the_last_block_is_tuned(device, tmp_path):
    results = shiftproof.compare(
        toys.write_folders(tmp_path / "data", 90),
        methods=["wise", "sam+useful", "augmix", "forde:members=2", "anchor:frozen=true"],
        model=str(save_vision_model(tmp_path / "dino", num_hidden_layers=2)),
        blocks=1,
        corrupted_images=3,
        seeds=1,
        out=tmp_path / "study",
        **QUICK,
    )
    assert (results["setup"]["device"], results["failed_runs"]) == (device, [])


def test_a_model_is_trained_shipped_and_answers_as_on_the_cpu(device, tmp_path):
    data, new = (toys.write_folders(tmp_path / str(n), 120, seed=n, size=16) for n in (0, 1))
    options = QUICK | {"model": "tiny-cnn", "epochs": 4}
    model = shiftproof.train(data, out=tmp_path / "model", **options)
    made = [
        model,
        shiftproof.calibrate(model, new, coverage=0.8, out=tmp_path / "calibrated"),
        shiftproof.adapt(model, new, out=tmp_path / "adapted"),
        shiftproof.merge([model, model], calibrate=new, out=tmp_path / "merged"),
    ]
    truth = [file.parent.name for file in sorted(new.glob("*/*"))]
    for each in made:
        assert labels(each, new, device) == labels(each, new, "cpu") == truth
    assert [each.label for each in shiftproof.predict(model, new, cache=True)] == truth
    few = toys.write_npz(tmp_path / "few.npz", 12, seed=2, size=16)
    sets = {"test": few, "shift": {"new": new}, "adapt": True, "sharpness": True}
    results = shiftproof.evaluate(model, **sets, out=tmp_path / "audit")
    assert results["runs"][0]["sets"]["test"]["accuracy"] == 1
    assert results["runs"][0]["sharpness"]["lambda_max"] > 0


def test_auto_learns_from_labels_and_its_model_is_audited(device, tmp_path):
    models = [str(save_vision_model(tmp_path / "dino")), str(save_clip(tmp_path / "clip"))]
    data, field = toys.write_folders(tmp_path / "train", 60, noise=100), tmp_path / "field"
    truth, out = write_field(field, 60), tmp_path / "out"
    shiftproof.auto(data, field=field, model=models, out=out)
    given = answer(out, truth, tmp_path / "labels.csv", range(30))
    results = shiftproof.auto(data, field=field, model=models, labels=given, out=out)
    assert results["field"]["accuracy"] > 0.8
    audit = shiftproof.evaluate(out / "model", field=field, labels=given, out=tmp_path / "audit")
    assert audit["field"]["labels"] == 30
    assert labels(out / "model", field, device) == labels(out / "model", field, "cpu")


def test_a_hub_model_does_not_fetch_kernels_for_the_device(tmp_path):
    for folder in (save_vision_model(tmp_path / "dino"), save_clip(tmp_path / "clip")):
        model = load_any(folder, ModelMetadata(classes="cat,dog"), None).model
        assert {x.use_kernels for x in model.modules() if hasattr(x, "use_kernels")} == {False}


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([torch.ones(3), there[:2]]),
        lambda there: torch.nn.Linear(3, 2)(there),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.zeros(()).add_(there.sum()),
        lambda there: there.numpy(),
        lambda there: there.double(),
        lambda there: there.sum(dtype=torch.float64),
        lambda there: torch.ones(3).double().to(there.device),
        lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
        lambda there: there.multinomial(1, generator=torch.Generator()),
    ],
)
def test_the_simulation_refuses_what_the_device_refuses(fault):
    with simulated("mps"):
        fault(torch.ones(3))
        with pytest.raises(DeviceFault):
            fault(torch.ones(3).to("mps"))


def test_the_simulation_allows_what_the_device_allows():
    with simulated("mps"):
        layer, there = torch.nn.Linear(3, 2).to("mps"), torch.ones(4, 3, device="mps")
        (layer(there[torch.tensor([0, 2])]) * torch.tensor(2.0)).sum().backward()
        assert layer.bias.grad.device.type == "mps"
        assert layer.bias.grad.cpu().double().numpy().tolist() == [4, 4]
