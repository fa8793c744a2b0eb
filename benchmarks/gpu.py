"""Every GPU check and benchmark. On a machine with a card: python benchmarks/gpu.py"""

import sys
from pathlib import Path

import numpy as np
import peers
import pytest
import torch
from timing import HEAD_GRID, seconds

from lowpet import MMR, AcquisitionModel, Projector
from lowpet.image.cuda_nlm import filter_on_card
from lowpet.image.nlm import guided_means
from lowpet.projectors.devices import choose_device
from lowpet.recon.em import em_update
from lowpet.runtime.device import CPU

LINE_PROJECTOR = Path(__file__).with_name("line_projector.cu")


def difference(found, expected):
    return float((found.cpu() - expected).abs().max() / expected.max())


def mlem(device, scanner=MMR, grid=HEAD_GRID):
    """Milliseconds for one iteration with PSF, and for a thread-per-line forward and back projection."""
    projectors = [Projector(scanner, grid, circular=True, device=where) for where in (CPU, device)]
    image = torch.rand(grid.shape) * torch.from_numpy(projectors[0].support)[..., None]
    factors, background = torch.rand(2, *projectors[0].sinogram_shape) / 20
    model = AcquisitionModel(projectors[0], factors, background, 4.5)
    counts = torch.poisson(model.expected(image))
    expected, integrals = em_update(model, counts, image), projectors[0].forward(image)
    image, counts, factors, background = (part.to(device.tensors) for part in (image, counts, factors, background))
    model = AcquisitionModel(projectors[1], factors, background, 4.5)

    ends = (peers.line_ends_mm(projectors[0], slice(None)) - grid.affine[:3, 3]) / grid.voxel_mm
    ends, values, back = (
        torch.tensor(ends).float().to(device.tensors),
        torch.empty_like(counts),
        torch.zeros_like(image),
    )

    def line_by_line():
        for mode, volume in enumerate((image, back)):
            arguments = mode, ends, values.numel(), volume, values, *grid.shape, *grid.voxel_mm[1:]
            device.cuda.launch(LINE_PROJECTOR, "joseph", (-(-values.numel() // 128),), 128, *arguments)

    return {
        "mlem_ms": 1000 * seconds(lambda: em_update(model, counts, image)),
        "thread_per_line_ms": 1000 * seconds(line_by_line),
        "mlem_difference": difference(em_update(model, counts, image), expected),
        "thread_per_line_difference": difference(values, integrals),
    }


def nlm(device, shape=(344, 344, 127)):
    """Milliseconds for a 7x7x7 box, with the images already on the card."""
    image, guide = torch.rand(2, *shape)
    expected = torch.from_numpy(guided_means(image.numpy(), guide.numpy(), 0.5**0.5, 7))
    arguments = image.to(device.tensors), guide.to(device.tensors), np.full(3, 3), device.cuda
    return {
        "nlm_ms": 1000 * seconds(lambda: filter_on_card(*arguments)),
        "nlm_difference": difference(filter_on_card(*arguments), expected),
    }


if __name__ == "__main__":
    card = choose_device("cuda")
    if card.cuda is None:
        sys.exit("PyCUDA is missing")
    status = pytest.main([str(Path(__file__).parents[1] / "tests"), "-k", "cuda and not emulated and not compiles"])
    print(card.card, mlem(card) | nlm(card))
    sys.exit(status)
