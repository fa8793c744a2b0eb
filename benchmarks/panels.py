"""A time-of-flight scan of a water cylinder, from photons tracked to a ring of flat panels.

The petsird package writes it. None of lowpet's code takes part, so it is a reference for all of it.
"""

from dataclasses import dataclass

import numpy as np
import petsird
from numba import njit

HALF_LIFE_S, BRANCHING, WATER_PER_MM = 6586.2, 0.9686, 0.0096
WINDOW_KEV, RESOLUTION = (425.0, 511.0, 650.0), 0.12


@njit(fastmath=True)
def _cross_section(k):
    """Klein and Nishina's total, up to a constant, at k times 511 keV."""
    log = np.log(1 + 2 * k)
    return (1 + k) / k**2 * (2 * (1 + k) / (1 + 2 * k) - log / k) + log / (2 * k) - (1 + 3 * k) / (1 + 2 * k) ** 2


@njit(fastmath=True)
def _direction():
    z, turn = 2 * np.random.random() - 1, 2 * np.pi * np.random.random()  # noqa: NPY002
    return np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z


@njit(fastmath=True)
def _photon(x, y, z, u, v, w, water, ring):
    """Panel, crystal across it, ring, energy bin, length of the path, and whether it scattered. Panel -1 is a miss."""
    radius, panels, across, rings, pitch = ring
    k, path, rate = 1.0, 0.0, WATER_PER_MM
    while water[2] > 0:
        step = np.random.exponential(1 / rate)  # noqa: NPY002
        if np.hypot(x + step * u - water[0], y + step * v - water[1]) > water[2] or abs(z + step * w) > water[3]:
            break
        x, y, z, path = x + step * u, y + step * v, z + step * w, path + step
        while True:
            a, b, c = _direction()
            cos = a * u + b * v + c * w
            kept = 1 / (1 + k * (1 - cos))
            if 2 * np.random.random() < kept**3 + kept - kept**2 * (1 - cos * cos):  # noqa: NPY002
                break
        u, v, w, k = a, b, c, k * kept
        if k < 0.65:
            return -1, 0, 0, 0, 0.0, True
        rate = WATER_PER_MM * _cross_section(k) / _cross_section(1.0)
    level, along = u * u + v * v + 1e-12, x * u + y * v
    far = (np.sqrt(along**2 + level * (radius**2 - x * x - y * y)) - along) / level
    if abs(z + far * w) > rings * pitch / 2 + 0.1 * radius:
        return -1, 0, 0, 0, 0.0, True
    nearest = round(np.arctan2(y + far * v, x + far * u) * panels / (2 * np.pi))
    shortest, panel, sideways = 1e9, 0, 0.0
    for each in range(nearest - 1, nearest + 2):
        cos, sin = np.cos(2 * np.pi * each / panels), np.sin(2 * np.pi * each / panels)
        reach = (radius - x * cos - y * sin) / max(u * cos + v * sin, 1e-9)
        if reach < shortest:
            shortest, panel, sideways = reach, each % int(panels), (y + reach * v) * cos - (x + reach * u) * sin
    i, j = np.floor(sideways / pitch + across / 2), np.floor((z + shortest * w) / pitch + rings / 2)
    kev = 511 * (k + RESOLUTION / 2.355 * np.sqrt(k) * np.random.randn())  # noqa: NPY002
    seen = 0 <= i < across and 0 <= j < rings and WINDOW_KEV[0] < kev < WINDOW_KEV[2]
    return panel if seen else -1, int(i), int(j), int(kev > WINDOW_KEV[1]), path + shortest, k < 1


@njit(fastmath=True)
def _pairs(points, water, ring, seed):
    """Rows: the first four results of both photons, half the first's path less the second's, and any scatter."""
    np.random.seed(seed)  # noqa: NPY002
    out, count = np.empty((len(points), 10)), 0
    for x, y, z in points:
        u, v, w = _direction()
        a = _photon(x, y, z, u, v, w, water, ring)
        b = _photon(x, y, z, -u, -v, -w, water, ring) if a[0] >= 0 else a
        if b[0] >= 0:
            out[count, :4], out[count, 4:8] = a[:4], b[:4]
            out[count, 8], out[count, 9] = (a[4] - b[4]) / 2, a[5] or b[5]
            count += 1
    return out[:count].copy()


def shifted(x, y, z, turn=0.0):
    matrix = [[np.cos(turn), -np.sin(turn), 0, x], [np.sin(turn), np.cos(turn), 0, y], [0, 0, 1, z]]
    return petsird.RigidTransformation(matrix=np.array(matrix, np.float32))


@dataclass(frozen=True)
class Panels:
    """Two types of module, the front and the back half, with two energy bins. The middle is at z = `middle_mm`."""

    radius_mm: float = 170.0
    panels: int = 16
    across: int = 16
    rings: int = 20
    pitch_mm: float = 4.0
    middle_mm: float = 30.0
    fwhm_mm: float = 40.0
    tof_bins: int = 35

    @property
    def edges_mm(self):
        return np.linspace(-1.3, 1.3, self.tof_bins + 1, dtype=np.float32) * np.float32(self.radius_mm)

    def header(self, timed=True):
        pitch, half, fraction = self.pitch_mm, self.rings // 2, np.float32(0.5)
        # The box is not centred on its own origin.
        corners = [(x, y, z) for x in (0, 12) for y in (0, pitch) for z in (0, pitch)]
        box = petsird.BoxShape(corners=[petsird.Coordinate(c=np.array(each, np.float32)) for each in corners])
        places = [
            shifted(self.radius_mm - 6, (i - self.across / 2) * pitch, j * pitch)
            for j in range(half)
            for i in range(self.across)
        ]
        elements = petsird.ReplicatedBoxSolidVolume(object=petsird.BoxSolidVolume(shape=box), transforms=places)
        types = [
            petsird.ReplicatedDetectorModule(
                object=petsird.DetectorModule(detecting_elements=elements),
                transforms=[shifted(0, 0, z, 2 * np.pi * n / self.panels) for n in range(self.panels)],
            )
            for z in (self.middle_mm - half * pitch, self.middle_mm)
        ]
        edges = petsird.BinEdges(edges=self.edges_mm if timed else self.edges_mm[[0, -1]])
        scanner = petsird.ScannerInformation(
            model_name="flat panels",
            scanner_geometry=petsird.ScannerGeometry(replicated_modules=types),
            tof_bin_edges=[[edges], [edges, edges]],
            tof_resolution=[[self.fwhm_mm], [self.fwhm_mm] * 2],
            event_energy_bin_edges=[petsird.BinEdges(edges=np.array(WINDOW_KEV, np.float32))] * 2,
            energy_resolution_at_511=[RESOLUTION] * 2,
            prompt_event_policy=petsird.CoincidencePolicy.REJECT_HIGHER_MULTIPLES,
            delayed_event_policy=petsird.CoincidencePolicy.REJECT_HIGHER_MULTIPLES,
            detection_efficiencies=petsird.DetectionEfficiencies(
                calibration_factor=pitch**4 / (8 * np.pi * self.radius_mm**2),  # for each cubic mm
                detection_bin_efficiencies=[[fraction] * (2 * half * self.across * self.panels)] * 2,
            ),
        )
        nuclide = petsird.DICOMBasicCodeSequence(code_value="77004003", coding_scheme_designator="SCT")
        injection = petsird.DICOMRadiopharmaceuticalInformation(radionuclide_code_sequence=nuclide)
        return petsird.Header(scanner=scanner, exam=petsird.ExamInformation(radiopharmaceuticals=[injection]))

    def detect(self, points_mm, rng, water=(0, 0, 0, 0)):
        """Points are relative to the middle. `water` is the cylinder's x, y, radius and half length."""
        ring = np.array([self.radius_mm, self.panels, self.across, self.rings, self.pitch_mm])
        rows = _pairs(points_mm, np.array(water, float), ring, rng.integers(1 << 31))
        rows[:, 8] += rng.normal(0, self.fwhm_mm / 2.355, len(rows))
        return rows

    def randoms(self, count, rng):
        """Between panels that are at least a fifth of a turn apart."""
        rows = rng.integers([self.panels, self.across, self.rings, 2] * 2 + [1, 1], size=(2 * count, 10)).astype(float)
        rows[:, 8] = rng.uniform(*self.edges_mm[[0, -1]], len(rows))
        return rows[np.abs((rows[:, 0] - rows[:, 4]) % self.panels - self.panels / 2) <= 0.3 * self.panels][:count]

    def lists(self, rows, timed=True):
        """As a block holds them: by pair of types, and with the higher type or bin first."""
        (panel, i, j, energy), half = rows[:, :8].astype(int).reshape(-1, 2, 4).T, self.rings // 2
        kind, bins = j // half, ((panel * half + j % half) * self.across + i) * 2 + energy
        swap = (kind[0] < kind[1]) | ((kind[0] == kind[1]) & (bins[0] < bins[1]))
        kind, bins = (np.where(swap, each[::-1], each) for each in (kind, bins))
        tof = np.searchsorted(self.edges_mm, np.where(swap, -1, 1) * rows[:, 8]) - 1
        table = np.column_stack([*bins, tof * timed])
        kept = (tof >= 0) & (tof < self.tof_bins)
        return [
            [
                [
                    petsird.CoincidenceEvent(detection_bins=[a, b], tof_idx=t)
                    for a, b, t in table[kept & (kind[0] == first) & (kind[1] == second)].tolist()
                ]
                for second in range(first + 1)
            ]
            for first in range(2)
        ]

    def blocks(self, prompts, delayeds, seconds, count=20, timed=True):
        """The events must be in a random order."""
        edges_ms = np.linspace(0, 1000 * seconds, count + 1).round().astype(int).tolist()
        for n in range(count):
            yield petsird.TimeBlock.EventTimeBlock(
                petsird.EventTimeBlock(
                    time_interval=petsird.TimeInterval(start=edges_ms[n], stop=edges_ms[n + 1]),
                    prompt_events=self.lists(prompts[n::count], timed),
                    delayed_events=self.lists(delayeds[n::count], timed),
                )
            )


def write(path, header, blocks):
    with petsird.BinaryPETSIRDWriter(str(path)) as writer:
        writer.write_header(header)
        writer.write_time_blocks(list(blocks) if isinstance(blocks, tuple) else blocks)
    return path


def cylinder_scan(panels, water, rod, bq_per_ml, seconds, rng, randoms_share=0.2):
    """Prompts and delayeds of uniform F-18 in the water, but for a cold rod (x, y, radius)."""
    exposure_s = HALF_LIFE_S / np.log(2) * (1 - 2 ** (-seconds / HALF_LIFE_S))
    decays, parts = rng.poisson(bq_per_ml * BRANCHING * exposure_s * 8 * water[2] ** 2 * water[3] / 1000), []
    for done in range(0, decays, 1 << 20):
        points = rng.uniform(-1, 1, (min(decays - done, 1 << 20), 3)) * [water[2], water[2], water[3]]
        points = points[np.hypot(*points.T[:2]) < water[2]] + [*water[:2], 0]
        parts.append(panels.detect(points[np.hypot(*(points[:, :2] - rod[:2]).T) > rod[2]], rng, water))
    count = int(sum(map(len, parts)) * randoms_share / (1 - randoms_share))
    return np.concatenate([*parts, panels.randoms(count, rng)]), panels.randoms(count, rng)
