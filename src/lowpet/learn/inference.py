"""Running a convolutional network on a volume of any size, in bounded memory."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from lowpet.learn.blocks import channels_last
from lowpet.runtime.progress import progress
from lowpet.runtime.tensors import keep_freed_memory

_SLICES_AT_ONCE = 8


@dataclass(frozen=True)
class ReceptiveField:
    """How a network sees a volume."""

    halo: int  # voxels of surroundings that an output needs
    dimensions: int = 3  # with 2 it takes axial slices
    tile: int = 64  # the most output voxels along an axis in one pass


def module_device(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def as_input(batch: Tensor, network: nn.Module) -> Tensor:
    return channels_last(batch.to(module_device(network)))


@torch.no_grad()
def predict(
    network: nn.Module, channels: Tensor, reach: ReceptiveField, box: tuple[slice, ...] | None = None
) -> Tensor:
    """(channels, x, y, z) to (outputs, x, y, z), which is zero outside `box`.

    Each tile brings its halo, so no seam shows.
    """
    keep_freed_memory()
    network.eval()
    flat, shape, out = reach.dimensions == 2, channels.shape[1:], None
    tiles = reach.tile, reach.tile, _SLICES_AT_ONCE if flat else reach.tile
    halos = reach.halo, reach.halo, 0 if flat else reach.halo
    axes = []
    for part, size, tile in zip(box or [slice(None)] * 3, shape, tiles, strict=True):
        start, stop, _ = part.indices(size)
        count = -(-(stop - start) // tile)
        edges = [start + n * (stop - start) // count for n in range(count + 1)]
        axes.append(list(map(slice, edges, edges[1:], strict=False)))
    for inner in progress(list(product(*axes)), "network"):
        outer = [slice(max(part.start - halo, 0), part.stop + halo) for part, halo in zip(inner, halos, strict=True)]
        kept = [
            slice(part.start - whole.start, part.stop - whole.start) for part, whole in zip(inner, outer, strict=True)
        ]
        piece = channels[:, *outer]
        result = network(as_input(piece.movedim(3, 0) if flat else piece[None], network))
        out = torch.zeros(result.shape[1], *shape) if out is None else out
        out[:, *inner] = (result.movedim(0, 3) if flat else result[0])[:, *kept].cpu()
    assert out is not None
    return out
