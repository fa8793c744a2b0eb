"""Choosing a device, and the test that a card must pass before it is used."""

import logging
from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
lazy import torch

from lowpet.runtime.cuda import Cuda
from lowpet.runtime.device import CPU, Device, DeviceName
from lowpet.runtime.errors import InputError
lazy from lowpet.projectors.listmode.projector import EventProjector
lazy from lowpet.projectors.sinogram.projector import Projector
lazy from lowpet.scanner.events import Events, TofBins
lazy from lowpet.scanner.grid import Grid
lazy from lowpet.scanner.rings import MMR, MMR_VOXEL_MM

log = logging.getLogger(__name__)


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
        TofBins.of((np.arange(-30, 31, 20), 300)),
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
        raise InputError(f"a test projection on {device.card} differs from the CPU's by {worst:.2g}; check its driver")
    return worst


def _unusable(name: DeviceName, what: str, error: Exception, instead: str) -> None:
    if name == "cuda":
        raise InputError(f"device: 'cuda' was asked for, but {what} ({error}); choose 'auto' or 'cpu'") from None
    log.warning("%s (%s), so %s", what, error, instead)


@cache
def choose_device(name: DeviceName, index: int = 0) -> Device:
    """`auto` takes as much of a GPU as works, and the CPU for the rest. `index` counts the visible cards."""
    if name not in get_args(DeviceName):
        raise InputError(f"device: found {name!r}; choose from {', '.join(get_args(DeviceName))}")
    if name == "cpu":
        return CPU
    if not torch.cuda.is_available():
        if name == "cuda":
            cause = "no GPU is visible" if torch.version.cuda else "this build of torch has no CUDA"
            raise InputError(f"device: 'cuda' was asked for, but {cause}; choose 'auto' or 'cpu'")
        return CPU
    try:
        networks = _torch_on(index)
    except Exception as error:  # a card that is too old for this torch, full, or in another's exclusive use
        _unusable(name, "torch cannot use the GPU", error, "everything runs on the CPU")
        return CPU
    try:
        check_against_cpu(device := replace(networks, cuda=Cuda(index)))
    except ImportError as error:
        log.warning(
            "networks run on the GPU, but projection and NLM stay on the CPU (%s); to move them too, install "
            "lowpet's 'gpu' extra: pip install '.[gpu]' in its checkout",
            error,
        )
        return networks
    except InputError as error:
        _unusable(name, "the GPU computes wrongly", error, "everything runs on the CPU")
        return CPU
    except Exception as error:  # NVRTC's loader and PyCUDA each have errors of their own
        _unusable(name, "lowpet's kernels cannot run on the GPU", error, "only networks use it")
        return networks
    return device


def _torch_on(index: int) -> Device:
    torch.cuda.set_device(index)
    torch.backends.cudnn.allow_tf32 = False  # its 10-bit products would put images 1e-3 away from the CPU's
    torch.ones(1, device=f"cuda:{index}").sum().item()
    return Device(f"cuda:{index}", None, f"cuda ({torch.cuda.get_device_name(index)})")
