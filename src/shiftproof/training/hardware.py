"""The device, and the precision that is fastest on it."""

import re
from dataclasses import dataclass

import torch

from shiftproof.core.errors import InputError, warn
from shiftproof.core.launch import launched_as
from shiftproof.training.team import ALONE, Team

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    """Where training runs. Weights and prediction stay in float32 whatever `precision` is."""

    device: torch.device
    precision: str
    team: Team = ALONE
    compiles: bool = False

    @classmethod
    def choose(
        cls, device: str | None = None, precision: str | None = None, compiles: bool = False
    ) -> "Hardware":
        chosen = choose_device(device)
        if precision is not None and precision not in PRECISIONS:
            raise InputError(f"Unknown precision {precision!r}. Choose {', '.join(PRECISIONS)}.")
        if compiles:
            _check_compiler(chosen)
        return cls(chosen, precision or _fastest_precision(chosen), compiles=compiles)

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    def autocast(self) -> torch.autocast:
        if self.precision == "float32":
            return torch.autocast(self.device.type, enabled=False)
        # No cache: a gradient rule may change the weights between two passes.
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False)

    def scaler(self) -> torch.GradScaler:
        return torch.GradScaler(self.device.type, enabled=self.precision == "float16")

    def storage_for(self, size_in_bytes: int) -> torch.device:
        """The device itself if the data leaves it enough room to train, else the host."""
        if self.device.type == "cuda":
            room = torch.cuda.mem_get_info(self.device)[0]
        elif self.device.type == "mps":
            # Before PyTorch 2.14, MPS reads zeros past the 2³¹st element of a tensor.
            room = min(torch.mps.recommended_max_memory(), 4 * 2**31)
        else:
            return self.device
        return self.device if size_in_bytes < room / 4 else torch.device("cpu")

    def synchronize(self) -> None:
        """Wait for queued work, so that a clock reads true."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        elif self.device.type == "mps":
            torch.mps.synchronize()


def choose_device(name: str | None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is present first."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda", *present] if torch.cuda.is_available() else []
    present += ["mps", "mps:0", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name is None or name == "auto":
        if fault := _fault_of(torch.device(present[0])):
            warn(f"{fault} The CPU is used instead; --device cpu chooses it without this warning.")
        return torch.device("cpu" if fault else present[0])
    if str(name) not in present:
        raise InputError(f"Device {name!r} is not available. Choose from {', '.join(present)}.")
    if fault := _fault_of(torch.device(name)):
        raise InputError(f"{fault} Or choose --device cpu.")
    return torch.device(name)


def _fault_of(device: torch.device) -> str | None:
    """A card counts as available even where this build of PyTorch has no kernels for it."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        remedy = (
            "Free some of its memory."
            if is_out_of_memory(error)
            else "Install a build of PyTorch that supports it."
        )
        return f"PyTorch cannot compute on {device} ({cause}). {remedy}"
    return None


def _check_compiler(device: torch.device) -> None:
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except RuntimeError as error:
        cause = str(getattr(error, "inner_exception", error)).partition("\n")[0]
        raise InputError(
            f"--compile does not work on this machine ({cause}). Install a C++ compiler, and "
            "Triton for a GPU, or drop --compile."
        ) from error


def own_device(name: str | None) -> torch.device:
    """`choose_device`, where each of `torchrun`'s processes takes a GPU of its own."""
    device, place = choose_device(name), launched_as()
    if place.processes == 1 or device.type == "cpu":
        return device
    if device != torch.device("cuda") or place.rank_on_machine >= torch.cuda.device_count():
        raise InputError(
            f"Each of torchrun's processes needs a CUDA device of its own, and {device} does not "
            "give it one. Start one process for each GPU and drop --device, or add --device cpu."
        )
    return torch.device("cuda", place.rank_on_machine)


def at_least_float32(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception of its own; the CPU and MPS raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "Invalid buffer size")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def lacks_derivative(error: BaseException) -> bool:
    return re.match("derivative for .* is not implemented", str(error)) is not None


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    return "bfloat16" if device.type == "cpu" and _cpu_has_bfloat16() else "float32"


def _cpu_has_bfloat16() -> bool:
    """Without instructions for it, bfloat16 is emulated and several times slower."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
