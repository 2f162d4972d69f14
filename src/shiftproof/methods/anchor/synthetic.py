"""References that a model can keep without giving away a training input."""

import torch
from torch import Tensor

SAMPLE = 256
"""How many inputs are enough for the statistics."""

_FEWEST_VALUES = 16  # The mean of fewer is too near to each of them.


def noise_like(inputs: Tensor, count: int, axis: int, generator: torch.Generator) -> Tensor:
    """`count` draws of noise with the statistics of `inputs` (N, …), whose channels are on `axis`.

    Images give their channels' means and covariance, and their mean power at each frequency. None
    of these says where anything is. Rows of features give each column's mean and deviation.
    """
    values = inputs.detach().cpu().double().movedim(axis, -1)
    pooled, places = values.flatten(0, -2), tuple(range(1, values.ndim - 1))
    # Uniform, so that a column's noise stays near its range. Smoothing makes an image's Gaussian.
    shape = (count, *values.shape[1:])
    noise = (torch.rand(shape, generator=generator, dtype=torch.float64) - 0.5) * 12**0.5
    if len(pooled) < _FEWEST_VALUES:
        noise = pooled.mean() + pooled.std(correction=0) * noise
    elif not places:
        noise = pooled.mean(dim=0) + pooled.std(dim=0) * noise
    else:
        mean = pooled.mean(dim=0)
        power = torch.fft.fftn(values - mean, dim=places).abs().square().mean(dim=(0, -1))
        gain = (power / power.mean()).sqrt().nan_to_num()[..., None]
        smooth = torch.fft.ifftn(torch.fft.fftn(noise, dim=places) * gain, dim=places).real
        variances, axes = torch.linalg.eigh(torch.atleast_2d(pooled.T.cov()))
        noise = mean + smooth @ (axes * variances.clamp_min(0).sqrt() @ axes.T)
    return noise.movedim(-1, axis).to(inputs.dtype).contiguous().to(inputs.device)
