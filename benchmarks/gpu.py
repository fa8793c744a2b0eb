"""Every GPU check and benchmark. On a machine with a card: python benchmarks/gpu.py"""

import sys
from pathlib import Path

import numpy as np
import peers
import pytest
import torch
from timing import HEAD_GRID, row, seconds

from lowpet import MMR, AcquisitionModel, Projector, denoise, reconstruct
from lowpet.image.cuda_nlm import filter_on_card
from lowpet.image.nlm import guided_nlm
from lowpet.methods._base import Example, Inputs
from lowpet.methods.keepnet import Keepnet
from lowpet.projectors.devices import choose_device
from lowpet.recon.em import em_update
from lowpet.runtime.device import CPU
from lowpet.scanner.rings import plain_cylinder
from lowpet.simulate.anatomy import warped_mni152
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.phantom import make_phantom
from lowpet.simulate.poisson import expected_scan, realisation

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
    expected = torch.from_numpy(guided_nlm(image.numpy(), guide.numpy(), 0.5**0.5, 7))
    arguments = image.to(device.tensors), guide.to(device.tensors), np.full(3, 3), device.cuda
    return {
        "nlm_ms": 1000 * seconds(lambda: filter_on_card(*arguments)),
        "nlm_difference": difference(filter_on_card(*arguments), expected),
    }


def whole_stages(card):
    """A row for each stage on a simulated head, through the library, beside this machine's CPU."""
    rng = np.random.default_rng(0)
    head = make_phantom(warped_mni152(rng), rng)
    sinograms = realisation(expected_scan(head.pet, head.mu, 30e6), 0)
    timed = plain_cylinder(MMR.radius_mm, MMR.rings, MMR.ring_pitch_mm, MMR.crystals, timing_ps=400)
    events = EventSimulator(head.pet, head.mu, 10e6, timed).realisation(0)
    pet = reconstruct(sinograms, device=card)
    example = Example("head", Inputs((pet,), head.t1), head.pet.data, head.regions.data > 0, head.regions.data)

    mr = {"mr": head.t1, "register": False}

    def trained(device):
        Keepnet(weights="fine-tuned", steps=100).fit([example], [example], 0, device, None)

    for stage, size, work in (
        ("Default reconstruction", "30 M counts", lambda device: reconstruct(sinograms, device=device)),
        ("The same, 400 ps", "10 M events", lambda device: reconstruct(events, device=device)),
        ("Bowsher", "30 M counts", lambda d: reconstruct(sinograms, "mapem-bowsher", **mr, beta=1, device=d)),
        ("Kernel EM", "30 M counts", lambda d: reconstruct(sinograms, "kem", **mr, neighbours=30, device=d)),
        ("`keepnet`", "30 M counts", lambda device: denoise(pet, **mr, device=device)),
        ("Fine-tuning it", "100 steps", trained),
    ):
        images, times_s = {}, {}
        for device in (card, CPU):
            times_s[device] = seconds(lambda: images.update({device: work(device)}), 1)  # noqa: B023
        found = images[card] and difference(*(torch.from_numpy(images[device].data) for device in (card, CPU)))
        note = "" if found is None else f"Equal within {found:.0e}"
        row(stage, size, times_s[card], f"{torch.get_num_threads()} cores", times_s[CPU], note)


if __name__ == "__main__":
    card = choose_device("cuda")
    if card.cuda is None:
        sys.exit("PyCUDA is missing")
    status = pytest.main([str(Path(__file__).parents[1] / "tests"), "-k", "cuda and not emulated and not compiles"])
    print(card.card, mlem(card) | nlm(card))
    whole_stages(card)
    sys.exit(status)
