"""Makes a linear map that torch cannot see into differentiable, given its transpose."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, apply: Map, transpose: Map) -> Tensor:
        context.maps = transpose, apply
        return apply(values.detach().float()).to(torch.promote_types(values.dtype, torch.float32))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradients[0], *context.maps), None, None


def linear(values: Tensor, apply: Map, transpose: Map) -> Tensor:
    """`apply(values)`. Both maps work in float32."""
    result: Tensor = _Linear.apply(values, apply, transpose)
    return result
