"""Making float32 tensors."""

import numpy as np
import torch
from torch import Tensor


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """The array as float32, sharing its memory where that is possible."""
    if isinstance(array, Tensor):
        return array.float()
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """On the CPU the memory is NumPy's: it asks for huge pages, which makes filling a sinogram much quicker."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)
