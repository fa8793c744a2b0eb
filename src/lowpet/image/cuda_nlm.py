"""Launches cuda_nlm.cu."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lowpet.runtime.cuda import Cuda

_SOURCE = Path(__file__).with_suffix(".cu")
_THREADS = 256


def filter_on_card(image: Tensor, guide: Tensor, radius: np.ndarray, cuda: Cuda) -> Tensor:
    """Weights are exp(-(guide difference)^2), over a box with these half-widths."""
    pixels, out = (
        torch.stack([image, guide], dim=-1).float().contiguous(),
        torch.empty(image.shape, device=image.device),
    )
    cuda.launch(_SOURCE, "guided_nlm", (-(-out.numel() // _THREADS),), _THREADS, pixels, out, *image.shape, *radius)
    return out
