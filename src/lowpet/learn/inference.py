"""Running a convolutional network on a volume of any size, in bounded memory."""

from itertools import product

import torch
from torch import Tensor, nn

from lowpet.progress import progress


def module_device(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


@torch.no_grad()
def predict(network: nn.Module, channels: Tensor, halo: int, tile: int = 64) -> Tensor:
    """(channels, x, y, z) to (x, y, z). Each tile brings `halo` voxels of its surroundings, so no seam shows."""
    network.eval()
    out = torch.empty(channels.shape[1:])
    axes = []
    for size in out.shape:
        count = -(-size // tile)
        axes.append([slice(n * size // count, (n + 1) * size // count) for n in range(count)])
    for inner in progress(list(product(*axes)), "network"):
        outer = [slice(max(part.start - halo, 0), part.stop + halo) for part in inner]
        piece = channels[None, :, *outer].to(module_device(network)).contiguous(memory_format=torch.channels_last_3d)
        kept = [
            slice(part.start - whole.start, part.stop - whole.start) for part, whole in zip(inner, outer, strict=True)
        ]
        out[inner] = network(piece)[0, 0][*kept].cpu()
    return out
