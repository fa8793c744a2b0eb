"""A scatter estimate: smooth, so held at a few detectors and interpolated to the sinogram."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag

from lowpet.corrections.scatter.single import NODE_CRYSTALS, NODE_RINGS, SingleScatter, node_positions
from lowpet.corrections.scatter.time_of_flight import TOF_REACH, TOF_STEPS, interpolated
from lowpet.image.image import Image
from lowpet.scanner.events import Events, TofBins
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import SLABS, Scanner

# Multiple scatter is taken as a share of single scatter, spread further over the detectors. Photon tracking gives
# shares of 0.14 for a head and 0.22 for 30 cm of water.
_MULTIPLE_SHARE, _MULTIPLE_SIGMA = 0.17, 0.149  # the second in scanner radii: 50 mm on the mMR

# What is believed before the tails are seen: the simulation's own scale, within these standard deviations.
_OVERALL_DOUBT, _SLAB_DOUBT = 0.3, 0.1
# The same for a body that goes on beyond an end. A patient gives about 1, and a phantom that stops soon after, 0.5.
OUTSIDE_SHARE, _OUTSIDE_DOUBT = 0.9, 0.7


@dataclass(frozen=True, eq=False)
class Scatter:
    """Expected scatter = scale * norm * this, so it is in image units times mm whatever the count level."""

    scanner: Scanner
    nodes: np.ndarray  # (ring, crystal, ring, crystal), at `node_positions`
    profiles: np.ndarray | None = None  # of each pair of nodes: its share at each of TOF_STEPS times of flight

    @classmethod
    def simulated(cls, scanner: Scanner, single: SingleScatter, activity: Image) -> Scatter:
        """Single and multiple scatter at their physical scale. `activity` is in scanner coordinates."""
        once = single(activity)
        rings, crystals = node_positions(scanner)
        spacing_mm = [rings[1] * scanner.ring_pitch_mm, 2 * np.pi * scanner.radius_mm / len(crystals)] * 2
        sigma = _MULTIPLE_SIGMA * scanner.radius_mm / np.array(spacing_mm)
        spread = ndimage.gaussian_filter(once, sigma, mode=["nearest", "wrap"] * 2)
        return cls(scanner, once + np.float32(_MULTIPLE_SHARE) * spread)

    def scaled(self, by_slab: float | np.ndarray) -> Scatter:
        """Times one factor, or one for each slab."""
        place = (np.add.outer(*[np.arange(NODE_RINGS)] * 2) / (2 * NODE_RINGS - 2)) * SLABS - 0.5
        factor = np.interp(place, np.arange(SLABS), np.broadcast_to(by_slab, SLABS))
        return replace(self, nodes=(self.nodes * factor[:, None, :, None]).astype(np.float32))

    def plus(self, other: Scatter) -> Scatter:
        """The sum of two that have no profiles yet."""
        return Scatter(self.scanner, self.nodes + other.nodes)

    @property
    def step_mm(self) -> float:
        return 2 * TOF_REACH * self.scanner.radius_mm / (TOF_STEPS - 1)

    def timed(self, single: SingleScatter, activity: Image, sigma_mm: float) -> Scatter:
        """With the profiles of single scatter, under a timing error."""
        # Sorting into steps, and interpolating between them, blur by half a step already.
        sigma = np.sqrt(max((sigma_mm / self.step_mm) ** 2 - 0.25, 1e-3))
        profiles = ndimage.gaussian_filter1d(single.profiles(activity), sigma, mode="constant")
        profiles += 1e-3 * profiles.mean(axis=-1, keepdims=True) + 1e-30
        return replace(self, profiles=(profiles / profiles.sum(axis=-1, keepdims=True)).astype(np.float16))

    def sharpened(self) -> np.ndarray:
        """The nodes, less the blur that interpolating linearly round the ring will add."""
        nodes = self.nodes
        for axis in (1, 3):
            nodes = ndimage.correlate1d(nodes, np.array([-1, 14, -1]) / 12, axis, mode="wrap")
        return nodes.clip(min=0)

    def at_events(self, nodes: np.ndarray, events: Events, timing: TofBins) -> np.ndarray:
        """For crystals at these Outline.nodes. Without profiles it is spread evenly over the time-of-flight bins."""
        centre_mm, width_mm, _, share = timing.bins.T
        table, bins = [self.sharpened()[..., None]] * 2, np.column_stack([0 * share, share])
        if self.profiles is not None:
            table.append(self.profiles * table[0])
            step = centre_mm / self.step_mm + (TOF_STEPS - 1) / 2
            inside = (step >= 0) & (step <= TOF_STEPS - 1)
            bins[timing.timed] = np.column_stack([2 + step * inside, inside * width_mm / self.step_mm])[timing.timed]
        return interpolated(np.concatenate(table, axis=-1), nodes, events.columns, bins.astype(np.float32))

    def sinogram(self, window: Window) -> np.ndarray:
        return self._interpolate(window, self._plane_weights())

    def slab_sums(self, efficiencies: np.ndarray) -> np.ndarray:
        """(views, radial bins, slabs): norm * scatter over each slab of the whole sinogram, from the norm's."""
        scanner = self.scanner
        pairs = scanner.plane_pairs / scanner.obliquity(scanner.plane_ring_difference)
        in_slab = pairs[:, None] * (scanner.plane_slab[:, None] == np.arange(SLABS))
        means = self._interpolate(
            Window.full(scanner), self._plane_weights() @ (in_slab / (in_slab.sum(axis=0) + 1e-30))
        )
        return np.asarray(means * efficiencies)

    def _plane_weights(self) -> np.ndarray:
        """(pairs of node rings, planes): interpolation to each plane's mean ring pair."""
        scanner = self.scanner
        spline = CubicSpline(node_positions(scanner)[0], np.eye(NODE_RINGS))
        sums = (np.bincount(scanner.ring_pair_plane, rings, scanner.planes) for rings in scanner.ring_pairs)
        first, second = (spline(rings / np.maximum(scanner.plane_pairs, 1)) for rings in sums)
        return np.asarray(np.einsum("pa,pb->abp", first, second).reshape(-1, scanner.planes))

    def _interpolate(self, window: Window, axial: np.ndarray) -> np.ndarray:
        scanner = self.scanner
        around = np.append(node_positions(scanner)[1], scanner.crystals)
        unit = np.eye(NODE_CRYSTALS)[np.arange(NODE_CRYSTALS + 1) % NODE_CRYSTALS]
        spline = torch.from_numpy(CubicSpline(around, unit, bc_type="periodic")(np.arange(scanner.crystals))).float()
        by_node = torch.from_numpy(self.nodes).permute(1, 3, 0, 2).reshape(NODE_CRYSTALS, -1)
        by_crystal = spline @ (spline @ by_node).reshape(scanner.crystals, NODE_CRYSTALS, -1)
        first, second = torch.from_numpy(window.crystals)
        out = np.empty((*first.shape, axial.shape[1]), np.float32)
        torch.matmul(by_crystal[first, second], torch.from_numpy(axial).float(), out=torch.from_numpy(out))
        torch.from_numpy(out).clamp_(min=0)
        return out


def fit_to_tails(
    expected: np.ndarray, outside: np.ndarray, prompts: np.ndarray, randoms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A factor for each slab of the `expected` scatter, and one for the scatter from `outside` each open end.

    The arguments are (rays, slabs) for the rays that miss the object, and `outside` is (ends, rays, slabs). This is
    the posterior mean under a Gaussian prior, so that sparse tails move the estimate only as far as their counts
    justify, and no tails leave the physical scale.
    """
    believed = np.repeat([1, OUTSIDE_SHARE], [SLABS, len(outside)])
    parts = np.concatenate([expected * np.eye(SLABS)[:, None], outside]).reshape(len(believed), expected.size)
    total = (believed @ parts).reshape(expected.shape)
    # The randoms estimate is as noisy as the randoms. Its mean is used, since weights must not follow the noise.
    variance = total + 2 * randoms.sum(axis=0) / max(len(randoms), 1) + 1e-30
    weighted = parts / variance.ravel()
    evidence, pull = weighted @ parts.T, weighted @ (prompts - randoms - total).ravel()
    distance = np.subtract.outer(np.arange(SLABS), np.arange(SLABS))
    prior = block_diag(
        _OVERALL_DOUBT**2 + _SLAB_DOUBT**2 * np.exp(-0.5 * (distance / 2) ** 2),
        _OUTSIDE_DOUBT**2 * np.eye(len(outside)),
    )
    fitted = np.maximum(believed + np.linalg.solve(np.eye(len(believed)) + prior @ evidence, prior @ pull), 0)
    return fitted[:SLABS], fitted[SLABS:]
