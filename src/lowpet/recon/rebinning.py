"""From the scanner's oblique, unevenly spaced lines to a 2D parallel-beam sinogram of each slice."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor
from torch.nn.functional import embedding_bag

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.sinogram.projector import Projector
from lowpet.scanner.grid import Grid
from lowpet.scanner.rays import Window

_LOWEST_FREQUENCIES = 2  # along both axes of the spectrum; there the frequency-distance relation fails


@dataclass(frozen=True)
class Parallel:
    """Lines at even angles over a full turn, and even offsets from the grid's centre.

    The line (angle, offset) holds the points at offset * (cos, sin) + l * (-sin, cos), and runs towards growing l.
    """

    grid: Grid
    views: int
    bin_mm: float

    @classmethod
    def through(cls, window: Window, grid: Grid) -> Parallel:
        """Keep the scanner's step in angle, and take its widest radial bin as the step in offset."""
        return cls(grid, 2 * window.scanner.views, float(np.diff(window.scanner.bin_offset_mm).max()))

    @property
    def angles(self) -> np.ndarray:
        return 2 * np.pi * np.arange(self.views) / self.views

    @property
    def offsets_mm(self) -> np.ndarray:
        half = int(self.grid.radius_mm / self.bin_mm) + 2
        return self.bin_mm * np.arange(-half, half + 1)


def _interpolation(window: Window, usable: np.ndarray, lines: Parallel) -> tuple[Tensor, Tensor]:
    """Find three rays and their barycentric weights for each parallel line, in a Delaunay mesh of the usable rays.

    That fills the gaps and corrects the arc in one step. Both results are (angles * offsets, 3). Rays are numbered as
    (2, views, width): as the scanner has them, and then reversed.
    """
    start_mm, end_mm = window.scanner.ring_xy_mm(window.crystals) - lines.grid.centre_mm
    along = np.stack([end_mm - start_mm, start_mm - end_mm])
    angle = np.arctan2(-along[..., 0], along[..., 1]) % (2 * np.pi)
    offset_mm = start_mm[..., 0] * np.cos(angle) + start_mm[..., 1] * np.sin(angle)
    rays = np.flatnonzero(np.stack([usable, usable]))
    points = np.stack([angle * lines.views / (2 * np.pi), offset_mm / lines.bin_mm], axis=-1).reshape(-1, 2)[rays]
    seam = np.flatnonzero(np.minimum(points[:, 0], lines.views - points[:, 0]) < 4)  # shown on both sides
    beyond = points[seam] - np.outer(np.sign(points[seam, 0] - lines.views / 2), [lines.views, 0])
    mesh, rays = Delaunay(np.concatenate([points, beyond])), np.concatenate([rays, rays[seam]])

    wanted = np.stack(np.meshgrid(np.arange(lines.views), lines.offsets_mm / lines.bin_mm, indexing="ij"), -1).reshape(
        -1, 2
    )
    triangle = mesh.find_simplex(wanted)
    transform = mesh.transform[triangle]
    weights = np.einsum("nij,nj->ni", transform[:, :2], wanted - transform[:, 2])
    weights = np.column_stack([weights, 1 - weights.sum(axis=1)]) * (triangle >= 0)[:, None]
    return torch.from_numpy(rays[mesh.simplices[triangle]]), torch.from_numpy(np.nan_to_num(weights)).float()


def corrected(model: AcquisitionModel, counts: Tensor) -> tuple[Tensor, np.ndarray]:
    """Return the line integrals (counts - background) / factors, as (views, width, planes), and the usable rays.

    The second is a (views, width) mask of the rays whose factors are positive in every plane. The PSF is not undone.
    """
    factors = model.factors.cpu()
    integrals = (counts.cpu() - model.background.cpu()).div_(factors).nan_to_num_(0.0, 0.0, 0.0)
    return integrals, (factors.amin(dim=2) > 0).numpy()


def parallel_slices(model: AcquisitionModel, counts: Tensor) -> tuple[Tensor, float]:
    """Correct a scan that is in slices already, and interpolate it to parallel lines.

    Returns the sinogram (angles, offsets, slices) of half a turn, and the step between its offsets in mm.
    """
    projector = model.projector
    assert isinstance(projector, Projector)
    lines, (integrals, usable) = Parallel.through(projector.window, projector.grid), corrected(model, counts)
    rays, weights = _interpolation(projector.window, usable, lines)
    sinogram = embedding_bag(rays, integrals.flatten(0, 1).repeat(2, 1), per_sample_weights=weights, mode="sum")
    return sinogram.view(lines.views, len(lines.offsets_mm), -1)[: lines.views // 2], lines.bin_mm


def rebinned(integrals: Tensor, usable: np.ndarray, window: Window, lines: Parallel) -> Tensor:
    """Fourier rebinning (FORE; Defrise et al. 1997) of line integrals (views, width, planes) to direct slices.

    Let P be the 2D Fourier transform of one plane over a full turn, with k in cycles per turn and w in radians per mm.
    A plane at height z whose lines have the axial slope t gives

        P_direct(k, w, z - t k / w) = P(k, w, z, t) / sqrt(1 + t^2)

    Planes are averaged by their numbers of ring pairs. At the lowest frequencies, and where |k / w| exceeds the grid's
    radius, only segment 0 counts. Only the rays marked in `usable` (views, width) are read. The result is (angles,
    offsets, slices), over the first half turn.
    """
    scanner, (rays, weights) = window.scanner, _interpolation(window, usable, lines)
    offsets, slices = len(lines.offsets_mm), scanner.slices
    turns = torch.fft.fftfreq(lines.views, 1 / lines.views)[:, None]
    per_mm = 2 * np.pi * torch.fft.rfftfreq(offsets, lines.bin_mm)
    # At these two frequencies, the signal comes mostly from this far along the lines.
    depth_mm = turns / per_mm.clamp(min=1e-9)
    valid = depth_mm.abs() <= lines.grid.radius_mm
    valid[:, :_LOWEST_FREQUENCIES] &= turns.abs() >= _LOWEST_FREQUENCIES
    # Each chord's middle lies this far along it from the grid's centre.
    middle_mm = torch.from_numpy(
        np.dot([-1, 1] * np.stack([np.sin(lines.angles), np.cos(lines.angles)], 1), -np.array(lines.grid.centre_mm))
    ).float()
    total = torch.zeros(lines.views, len(per_mm), slices, dtype=torch.complex64)
    shares = torch.zeros(total.shape)
    by_number = {number: slice(plane, plane + planes) for number, _, planes, plane in scanner.segments}
    for number, first, planes, _ in scanner.segments[scanner.segments[:, 0] >= 0]:
        slope = number * scanner.span * scanner.ring_pitch_mm / (2 * scanner.radius_mm)
        both = torch.stack([integrals[..., by_number[number]], integrals[..., by_number[-number]]]).flatten(0, 2)
        sinogram = embedding_bag(rays, both, per_sample_weights=weights, mode="sum").view(lines.views, offsets, planes)
        # Planes are named by the height of the chord's middle; rename them by the height beside the grid's centre.
        sinogram, seen = _shifted(sinogram, first + slope * -middle_mm[:, None] / scanner.slice_mm, slices, edge=True)
        spectrum = torch.fft.rfft2(sinogram / float(np.hypot(1, slope)), dim=(0, 1))
        pairs = torch.from_numpy(scanner.plane_pairs[by_number[number]]).float()
        weight = torch.zeros(slices).index_copy_(0, torch.arange(first, first + planes), pairs) * (2 if number else 1)
        weight = (weight * seen.amin(dim=(0, 1))).expand(total.shape) * (valid[..., None] if number else 1)
        shift = (slope / scanner.slice_mm * -depth_mm) * valid
        total += _shifted(spectrum * weight, shift, slices)[0]
        shares += _shifted(weight, shift, slices)[0]
    direct = torch.fft.irfft2(total / shares.clamp(min=1e-6), (lines.views, offsets), dim=(0, 1))
    return (direct[: lines.views // 2] + direct[lines.views // 2 :].flip(1)) / 2


def _shifted(values: Tensor, by: Tensor, size: int, edge: bool = False) -> tuple[Tensor, Tensor]:
    """Interpolate out[..., z] = values[..., z - by] linearly, and mark where z - by is in range.

    Out of range the result is zero or, with `edge`, the nearest value.
    """
    source = torch.arange(size) - by[..., None]
    last = values.shape[-1] - 1
    low, part = source.floor(), source - source.floor()
    out = torch.zeros((), dtype=values.dtype)
    for index, share in ((low, 1 - part), (low + 1, part)):
        taken = values.gather(-1, index.clamp(0, last).long().expand(*values.shape[:-1], size))
        out = out + taken * (share if edge else share * ((index >= 0) & (index <= last)))
    return out, (source >= 0) & (source <= last)
