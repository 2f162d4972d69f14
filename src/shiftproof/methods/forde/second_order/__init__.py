"""Common layers with a fast derivative of their input gradient.

PyTorch differentiates these backward passes through slow general formulas. Written out, each needs
little more than the kernels of ordinary training. Any other layer goes through autograd as usual.
"""

__all__: list[str] = []
