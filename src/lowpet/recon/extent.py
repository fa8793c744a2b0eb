"""Finding the object, so that the grid can be the smallest that holds it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from lowpet.acquisition.listmode import Listmode
from lowpet.acquisition.model import AcquisitionModel
from lowpet.corrections.attenuation import MuMap
from lowpet.image.gaussian import blur
from lowpet.image.masks import grow
from lowpet.image.resample import resample
from lowpet.projectors.sinogram.projector import Projector
from lowpet.recon.em import last, osem
from lowpet.runtime.tensors import as_tensor
from lowpet.scanner.grid import Grid
from lowpet.scanner.rays import Window

_PIXEL_MM = 6.0
_FEWEST_COUNTS = 2_000  # in a subset, for one slice of such pixels

# Shares of all uncorrected activity for each square mm. Scatter alone stays below the first; a small source that
# stands out from its surroundings needs only the second.
_OBJECT_DENSITY, _SOURCE_DENSITY = 4e-6, 5e-7


@dataclass(frozen=True, eq=False)
class Extent:
    """The object as seen along the scanner's axis."""

    points_mm: np.ndarray  # (n, 2), all over it
    tails: np.ndarray  # (views, radial bins): the rays that miss it


def find_extent(listmode: Listmode, mu: MuMap | None) -> Extent:
    """Reconstruct events from all over the scan as one thick slice; add the body that the mu-map shows."""
    scanner, norm, found = listmode.scanner, listmode.detection, listmode.survey()
    randoms = found.randoms(norm.randoms_slab_sums(norm.fit_singles(found.fan_sums, scanner), scanner))
    prompts, factors, background = (
        as_tensor(slabs.sum(axis=-1, keepdims=True))
        for slabs in (found.coarse_sinogram, norm.slab_sums(scanner), randoms)
    )
    flat = replace(scanner, rings=1, span=1, max_ring_difference=0)
    grid = Grid.around(flat, (0.0, 0.0), scanner.field_radius_mm, _PIXEL_MM)
    projector = Projector(flat, grid, circular=True, window=Window.full(flat))
    model = AcquisitionModel(projector, factors, background)
    image = blur(last(osem(model, prompts, 2, 14, _FEWEST_COUNTS)).numpy(), (12.0, 12.0, 0.0), grid.voxel_mm)[..., 0]

    density = image / max(image.sum() * _PIXEL_MM**2, 1e-30)
    surroundings = ndimage.median_filter(density, 9)
    inside = (density > _OBJECT_DENSITY) | (density > 3 * surroundings + _SOURCE_DENSITY)
    if mu is not None:
        inside |= resample(mu.body(), grid.shape, grid.affine).data[..., 0] > 0.3
    shadow = projector.forward(torch.from_numpy(grow(ndimage.binary_fill_holes(inside), 1)[..., None]))[..., 0].numpy()
    x, y = np.nonzero(inside)
    return Extent(
        np.stack([grid.axis_mm(0)[x], grid.axis_mm(1)[y]], axis=1), (shadow == 0) & projector.window.on_crystals
    )
