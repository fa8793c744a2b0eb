"""The test that a card must pass before it is used."""

import numpy as np
import torch

from lowpet.device import CPU, Device
from lowpet.errors import InputError
from lowpet.physics.event_projector import EventProjector
from lowpet.physics.events import Events, Timing
from lowpet.physics.grid import Grid
from lowpet.physics.projector import Projector
from lowpet.physics.scanner import MMR, MMR_VOXEL_MM


def check_against_cpu(device: Device) -> float:
    """Stop unless a tiny projection, back-projection and fused pass of each projector give the CPU's results.

    Returns the largest difference, relative to the largest value.
    """
    rng = np.random.default_rng(0)
    grid = Grid((20, 18, MMR.slices), (MMR_VOXEL_MM, MMR_VOXEL_MM, MMR.slice_mm), (190.0, -170.0))
    image, crystals_mm = torch.from_numpy(rng.random(grid.shape, np.float32)), rng.normal((190, -170, 0), 40, (50, 3))
    results: list[list[torch.Tensor]] = [[], []]
    events, timing = (
        Events.of(*rng.integers([[50], [50], [4]], size=(3, 500))),
        Timing.of((np.arange(-30, 31, 20), 300)),
    )
    for where, found in zip((CPU, device), results, strict=True):
        for projector in (
            Projector(MMR, grid, device=where).views(slice(5, None, 50)),
            EventProjector(crystals_mm, grid, events, timing, device=where),
        ):
            data = projector.forward(image)
            found += [data, projector.adjoint(data), projector.adjoint_of_ratio(image, *[data] * 3)]
    worst = float(torch.stack([(card - cpu).abs().max() / cpu.max() for cpu, card in zip(*results, strict=True)]).max())
    if not worst < 1e-3:
        raise InputError(
            f"device: a test projection on {device.card} differs from the CPU's by {worst:.2g}; "
            "choose device 'cpu', and check the card and its driver"
        )
    return worst
