import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import toys
from devices.simulated import simulated

import shiftproof
from benchmarks import gpu_check
from shiftproof.evaluation.logits import batch_size_for, in_batches
from shiftproof.training.hardware import Hardware, choose_device, is_out_of_memory


def pretend(monkeypatch, *, cuda=0, mps=False):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(*shape))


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


@pytest.mark.accelerator
@pytest.mark.skipif(choose_device(None).type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("method", ["erm", "anchor+augmix+mixup+ema", "trivialaugment+cutmix"])
def test_a_model_trained_on_an_accelerator_predicts_on_the_cpu(tmp_path, method):
    data = toys.write_npz(tmp_path / "data.npz", 300, size=16)
    folder = shiftproof.train(data, out=tmp_path / "model", method=method, epochs=10)
    x, y = toys.coloured(60, seed=1, size=16)
    predicted = shiftproof.load(folder)(torch.from_numpy(x).permute(0, 3, 1, 2) / 255).argmax(1)
    assert (predicted.numpy() == y).mean() > 0.9


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def ones(*shape, device):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with DSA.")
        return torch.zeros(*shape)

    pretend(monkeypatch, cuda=1)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.warns(
        shiftproof.InputWarning, match=r"on cuda \(CUDA error: no kernel.*available\)"
    ):
        assert choose_device(None).type == "cpu"
    with pytest.raises(shiftproof.InputError, match="Install a build of PyTorch that supports it"):
        choose_device("cuda:0")


@pytest.mark.parametrize(("size", "expected"), [(2**31 - 1, "mps"), (2**31, "cpu")])
def test_mps_holds_no_set_past_the_elements_that_it_can_index(monkeypatch, size, expected):
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 96 * 2**30)
    assert Hardware(torch.device("mps"), "float32").storage_for(size).type == expected


def test_mps_has_its_own_words_for_out_of_memory():
    assert is_out_of_memory(RuntimeError("Invalid buffer size: 14.50 GB"))
    assert not is_out_of_memory(RuntimeError("Invalid argument"))


@pytest.mark.parametrize(("side", "expected"), [(32, 1024), (224, 64), (2000, 4)])
def test_an_accelerator_gets_large_batches(side, expected):
    assert batch_size_for(side, side, torch.device("cuda")) == expected


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="it reads newer switches")
def test_logits_are_computed_without_tf32_and_the_setting_is_put_back():
    seen, before = [], torch.backends.cudnn.conv.fp32_precision

    def run(batch):
        seen.append(torch.backends.cudnn.conv.fp32_precision)
        return {"sums": batch.sum(dim=(1, 2, 3))}

    with simulated("cuda"):
        model = SimpleNamespace(device=torch.device("cuda"), eval=lambda: None)
        in_batches(model, torch.ones(4, 1, 2, 2), run, 2)
    assert (seen, before) == (["ieee", "ieee"], "tf32")
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.slow
def test_compile_without_a_compiler_is_refused_before_anything_is_written(tmp_path):
    data, out = toys.write_npz(tmp_path / "data.npz", 60), tmp_path / "model"
    words = ["train", data, "--compile", "--device", "cpu", "--out", out]
    without = {"CXX": str(tmp_path / "absent"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-m", "shiftproof", *words], env=os.environ | without, capture_output=True
    )
    assert (done.returncode, out.exists()) == (2, False)
    assert b"Install a C++ compiler" in done.stderr
    assert b"Traceback" not in done.stderr


@pytest.mark.slow
def test_the_gpu_check_writes_down_what_passed_failed_and_ran_out_of_time(tmp_path, monkeypatch):
    (tmp_path / "part.py").write_text("import sys, time\nexec(sys.argv[1])")
    monkeypatch.chdir(tmp_path)
    parts = {"good": "print('| a | b | c | 2× |')", "bad": "1 / 0", "late": "time.sleep(60)"}
    benchmarks = {name: ["part", code] for name, code in parts.items()}
    out = tmp_path / "out.md"
    failed = gpu_check.check(["part", "print('4 passed')"], benchmarks, out, "# Card", 3)
    assert failed == ["bad", "late"]
    for text in ("4 passed", "|---|\n| a | b | c | 2× |", "ZeroDivisionError", "ran out of time"):
        assert text in out.read_text("utf-8")
