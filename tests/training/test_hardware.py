import pytest
import torch
import toys

import shiftproof
from shiftproof.training.hardware import Hardware, choose_device


def pretend(monkeypatch, *, cuda=0, mps=False):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_first_device_present_is_chosen(monkeypatch, cuda, mps, expected):
    pretend(monkeypatch, cuda=cuda, mps=mps)
    assert choose_device(None).type == expected


@pytest.mark.parametrize("name", ["cuda:1", "mps", "tpu"])
def test_an_absent_device_is_refused(monkeypatch, name):
    pretend(monkeypatch, cuda=1)
    with pytest.raises(shiftproof.InputError, match="cuda, cuda:0, cpu"):
        choose_device(name)


@pytest.mark.parametrize(("major", "expected"), [(9, "bfloat16"), (7, "float16"), (6, "float32")])
def test_precision_follows_the_cards_generation(monkeypatch, major, expected):
    pretend(monkeypatch, cuda=1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    assert Hardware.choose().precision == expected


@pytest.mark.parametrize(("native", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_uses_bfloat16_only_with_instructions_for_it(monkeypatch, native, expected):
    capabilities = {"avx512_bf16": native}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert Hardware.choose("cpu").precision == expected


@pytest.mark.skipif(choose_device(None).type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("method", ["erm", "anchor+augmix+mixup+ema", "trivialaugment+cutmix"])
def test_a_model_trained_on_an_accelerator_predicts_on_the_cpu(tmp_path, method):
    data = toys.write_npz(tmp_path / "data.npz", 300, size=16)
    folder = shiftproof.train(data, out=tmp_path / "model", method=method, epochs=10)
    x, y = toys.coloured(60, seed=1, size=16)
    predicted = shiftproof.load(folder)(torch.from_numpy(x).permute(0, 3, 1, 2) / 255).argmax(1)
    assert (predicted.numpy() == y).mean() > 0.9
