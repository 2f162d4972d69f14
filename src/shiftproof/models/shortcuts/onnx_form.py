"""The 8-bit layers in an ONNX file: its weights stay bytes, and the runtime multiplies integers."""

from typing import Any

import torch

from shiftproof.models.shortcuts.eight_bit import MOST, ZERO

_FLOAT, _BYTE = 1, 2  # ONNX's numbers for these types


def _integer_product(inputs: Any, weight: Any, scale: Any) -> Any:
    from onnxscript import opset18 as op

    def number(value: float) -> Any:
        return op.Constant(value_float=float(value))

    largest = op.ReduceMax(op.Abs(inputs), op.Constant(value_ints=[-1]))
    step = op.Div(op.Max(largest, number(1e-30)), number(MOST))
    zero = op.Cast(number(ZERO), to=_BYTE)
    rounded = op.QuantizeLinear(op.Mul(inputs, op.Reciprocal(step)), number(1), zero)
    product = op.MatMulInteger(rounded, op.Transpose(weight), zero)
    return op.Mul(op.Mul(op.Cast(product, to=_FLOAT), scale), step)


TRANSLATIONS: dict[Any, Any] = {torch.ops.shiftproof.integer_product.default: _integer_product}
