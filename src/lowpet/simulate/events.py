"""A phantom's scan event by event, on any cylinder, with or without time of flight.

Trues come from decays and the straight paths of their photons; scatter and randoms are drawn from their models.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
from numba import njit

from lowpet.acquisition.coincidences import DELAYED, MOST_PROMPTS
from lowpet.acquisition.cylinder import Cylinder, CylinderScan, TimeBlock
from lowpet.acquisition.event_list import EventList
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.calibration import best_efficiency_scale, efficiency_scale
from lowpet.corrections.nuclides import NUCLIDES
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.corrections.tracer import Tracer
from lowpet.image.gaussian import SIGMA_PER_FWHM
from lowpet.image.image import Image
from lowpet.projectors.listmode.projector import EventProjector
from lowpet.runtime.errors import InputError
from lowpet.runtime.progress import progress
from lowpet.scanner.events import Events
from lowpet.scanner.frame import Frame
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.rings import SLABS, Scanner
from lowpet.simulate import BLUR_MM
from lowpet.simulate.poisson import count_shares, simulated_facts, uneven_norm

Tries = Callable[[int, np.random.Generator], tuple[Events, np.ndarray]]
_BATCH, _PILOT = 1 << 20, 1 << 19  # tries
_PAIR_EFFICIENCY = 0.4  # of what the crystals' size allows
_LONGEST = 0.9  # of the decays that there will ever be


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _fly(points_mm: np.ndarray, uniform: np.ndarray, rise: float, ring: tuple[float, float, int, int]) -> np.ndarray:
    """Follow the two photons of each decay at `points_mm` (n, 3) to the cylinder. Pairs that miss it are left out.

    `uniform` (n, 2) picks each direction, whose z component is at most `rise`. `ring` is the cylinder's radius, ring
    pitch, rings and positions. Each row of the result holds the fractional ring and position of both ends, and the
    decay's distance in mm from the line's middle towards its second end.
    """
    radius_mm, pitch_mm, rings, positions = ring
    out, count = np.empty((len(points_mm), 5), np.float32), 0
    for n in range(len(points_mm)):
        x, y, z = points_mm[n]
        up, turn = rise * (2 * uniform[n, 0] - 1), 2 * np.pi * uniform[n, 1]
        level, dx, dy = np.sqrt(1 - up * up), np.cos(turn), np.sin(turn)
        along = x * dx + y * dy
        half, seen = np.sqrt(max(along * along + radius_mm**2 - x * x - y * y, 0)), True
        for end in range(2):
            far = (2 * end - 1) * half - along
            out[count, 2 * end] = place = (z + far * up / level) / pitch_mm + (rings - 1) / 2
            if not (seen := seen and -0.5 < place < rings - 0.5):
                break
            out[count, 2 * end + 1] = np.arctan2(x + far * dx, -(y + far * dy)) * (positions / (2 * np.pi))
        out[count, 4] = along / level
        count += seen
    return out[:count]


class EventSimulator:
    """A Monte Carlo simulation of about `counts` prompts from a phantom on the scanner's grid.

    Decays are drawn in proportion to `pet`, moved by the scanner's blur, and sent along random lines. A pair that
    reaches two crystals is counted with a chance proportional to

        efficiency[i, j] * exp(-integral of mu along the line)

    and its time of flight gets a Gaussian error. Randoms are drawn from singles[i] * singles[j], and scatter from
    single-scatter simulation. Scatter has the fraction that `count_shares` gives or, with `natural_scatter`, the one
    that the object gives.
    """

    def __init__(
        self,
        pet: Image,
        mu: Image,
        counts: float,
        scanner: Scanner,
        reduce: Literal["time", "dose"] = "time",
        natural_scatter: bool = False,
    ) -> None:
        if counts > MOST_PROMPTS:
            raise InputError(f"{counts:.3g} prompts are over the limit of {MOST_PROMPTS:.0e} for a list of events")
        self._cylinder, self._scanner, self._counts = Cylinder(scanner), scanner, counts
        self._face_mm2 = 2 * np.pi * scanner.radius_mm / scanner.crystals * scanner.ring_pitch_mm
        self._best = best_efficiency_scale(self._face_mm2, scanner.radius_mm)
        norm = replace(uneven_norm(scanner), bq_s_per_count=efficiency_scale(_PAIR_EFFICIENCY * self._best))
        self._detectors = detectors = self._cylinder.detectors(norm)
        self._ceiling = float(detectors.pairs.crystal.max() ** 2 * detectors.pairs.values.max())
        self._geometry = geometry = Geometry.of(pet, detectors.scanner)
        self._activity, self._mu = (
            Image(geometry.to_array(pet), geometry.grid.affine),
            MuMap(geometry.grid, geometry.to_array(mu)),
        )
        self._sources = np.argwhere(self._activity.data > 0)
        if len(self._sources) == 0:
            raise InputError("there is no activity inside the scanner; its centre is at the origin")
        self._sources_mm = self._activity.world_mm(self._sources).astype(np.float32)
        if (reach_mm := np.hypot(*self._sources_mm.T[:2]).max()) > scanner.field_radius_mm:
            raise InputError(
                f"the activity reaches {reach_mm:.0f} mm from the axis, beyond the {scanner.field_radius_mm:.0f} seen"
            )
        self._strengths = self._activity.data[*self._sources.T].astype(float)
        self._rise = float(
            np.sin(np.arctan2(scanner.rings * scanner.ring_pitch_mm, 1.8 * np.sqrt(scanner.radius_mm**2 - reach_mm**2)))
        )
        self._through = EventProjector(detectors.pairs.crystals_mm, self._mu.grid, Events.of(np.empty(0), np.empty(0)))

        # First for one decay in each mL, and then for the counts.
        trues_share, scatter_share, randoms_share = count_shares(counts, reduce)
        sources_ml = self._strengths.sum() * np.prod(geometry.grid.voxel_mm) / 1000
        tries, scale = self._rise * sources_ml, self._best / self._ceiling
        trues = tries * self._true_tries(_PILOT, np.random.default_rng(0))[1].sum(dtype=float) / _PILOT
        self._scatter, scattered = None, 0.0
        if self._mu.per_cm.any():
            single, sigma_mm = SingleScatter(detectors.scanner, self._mu.volume), detectors.timing.sigma_mm
            scatter = Scatter.simulated(detectors.scanner, single, self._activity)
            natural = scale * scatter.slab_sums(detectors.slab_sums(detectors.scanner)).sum()
            scattered = natural if natural_scatter else trues * scatter_share / trues_share
            scatter = scatter.scaled(scattered / natural)
            self._scatter = scatter.timed(single, self._activity, sigma_mm) if sigma_mm else scatter
        decays = (1 - randoms_share) * counts / (trues + scattered)
        self._tries, self._scale, self._scattered = (float(decays * each) for each in (tries, scale, scattered))
        crystal, self._randoms = detectors.pairs.crystal, randoms_share * counts
        self._singles = crystal * np.float32(np.sqrt(2 * self._randoms / (crystal @ detectors.partners(crystal))))
        self._facts = pet.facts | simulated_facts(counts, self._scattered / counts, randoms_share)

    def _events(self, rows: np.ndarray) -> Events:
        """Turn rows as `_fly` gives them into events. Those on gaps or beyond the time-of-flight bins are lost."""
        scanner, edges_mm = self._scanner, self._cylinder.window[0]
        rings, positions = rows[:, 0:4:2].round().astype(np.int32), rows[:, 1:4:2].round().astype(np.int32)
        ends = self._cylinder.crystal_at[rings.clip(0, scanner.rings - 1), positions % scanner.crystals].T
        timing = (1 + (rows[:, 4] - edges_mm[0]) // np.diff(edges_mm)[0]).astype(np.int32)
        seen = (ends >= 0).all(axis=0) & (ends[0] != ends[1]) & (timing > 0) & (timing < len(edges_mm))
        return Events.of(ends[0, seen], ends[1, seen], timing[seen])

    def _true_tries(self, count: int, rng: np.random.Generator) -> tuple[Events, np.ndarray]:
        """Return those pairs of `count` decays that reach crystals, and the chance of each to be counted."""
        scanner, voxel_mm = self._scanner, np.array(self._geometry.grid.voxel_mm, np.float32)
        # The crystals' width blurs too.
        sigma_mm = np.sqrt(max((SIGMA_PER_FWHM * BLUR_MM) ** 2 - self._face_mm2 / 24, 0))
        points_mm = np.repeat(self._sources_mm, rng.multinomial(count, self._strengths / self._strengths.sum()), axis=0)
        points_mm += voxel_mm * (rng.random(points_mm.shape, np.float32) - 0.5)
        points_mm += np.float32(sigma_mm) * rng.standard_normal(points_mm.shape, np.float32)
        ring = scanner.radius_mm, scanner.ring_pitch_mm, scanner.rings, scanner.crystals
        rows = _fly(points_mm, rng.random((count, 2), np.float32), self._rise, ring)
        rows[:, 4] += SIGMA_PER_FWHM * self._cylinder.window[1] * rng.standard_normal(len(rows), np.float32)
        events = self._events(rows)
        # The paths have their solid angle in them already.
        first_mm, second_mm = (self._detectors.pairs.crystals_mm[ends] for ends in events.columns[:2])
        squares = (second_mm - first_mm) ** 2
        chance = (
            self._detectors.efficiencies(events)
            / self._ceiling
            * (1 + squares[:, 2] / (squares[:, 0] + squares[:, 1] + 1e-6)) ** 2
        )
        return events, chance * self._mu.attenuation_factors(self._through.of(events.untimed())).numpy().ravel()

    def _scatter_tries(self, count: int, rng: np.random.Generator) -> tuple[Events, np.ndarray]:
        """Draw scattered pairs, and return them with the chance of each to be counted.

        Each is a node of the scatter table plus a triangular error, which equals linear interpolation between nodes.
        """
        scanner, scatter = self._scanner, self._scatter
        assert scatter is not None
        table = scatter.sharpened()[..., None] * (1 if scatter.profiles is None else scatter.profiles)
        cumulative = table.cumsum(dtype=float)
        nodes = np.unravel_index(np.searchsorted(cumulative, np.sort(rng.random(count)) * cumulative[-1]), table.shape)
        rows = np.column_stack(nodes) + rng.random((count, 5), np.float32) - rng.random((count, 5), np.float32)
        rows[:, 4] -= (table.shape[4] - 1) / 2
        rows *= [*[(scanner.rings - 1) / (table.shape[0] - 1), scanner.crystals / table.shape[1]] * 2, scatter.step_mm]
        events = self._events(rows[(np.abs(rows[:, 0:4:2] - (scanner.rings - 1) / 2) < scanner.rings / 2).all(axis=1)])
        return events, self._detectors.efficiencies(events) / self._ceiling

    def _random_tries(self, count: int, rng: np.random.Generator) -> tuple[Events, np.ndarray]:
        """Draw pairs and time-of-flight bins uniformly, with a chance that follows singles[i] * singles[j]."""
        singles, bins = self._singles, len(self._detectors.timing.bins)
        first, second = rng.integers(len(singles), size=(2, count))
        events = Events.of(first, second, rng.integers(1, bins, count))
        chance = singles[events.first] * singles[events.second] / singles.max() ** 2
        return events, chance * (self._detectors.efficiencies(events) > 0)

    def _drawn(self, tries: Tries, rng: np.random.Generator, count: int, exactly: bool) -> Iterator[Events]:
        """Yield the events that rejection sampling keeps of `count` tries or, with `exactly`, `count` such events."""
        while count > 0:
            events, chance = tries(size := min(4 * count + 100 if exactly else count, _BATCH), rng)
            kept = np.flatnonzero(rng.random(len(events), np.float32) < chance)
            kept = rng.choice(kept, count, replace=False) if exactly and len(kept) > count else kept
            count -= len(kept) if exactly else size
            yield events[kept]

    def _prompts(self, share: float, rng: np.random.Generator) -> Iterator[Events]:
        yield Events.of(np.empty(0), np.empty(0))
        yield from self._drawn(self._true_tries, rng, rng.poisson(share * self._tries), False)
        yield from self._drawn(self._scatter_tries, rng, rng.poisson(share * self._scattered), True)
        yield from self._drawn(self._random_tries, rng, rng.poisson(share * self._randoms), True)

    def realisation(self, seed: int) -> EventList:
        """Draw one noisy scan, on the rays that cross the grid. Its model keeps the true randoms and scatter."""
        detectors, holds = self._detectors, np.append(self._geometry.window.holds, False)
        parts = progress(self._prompts(1.0, np.random.default_rng(seed)), "simulating")
        events = Events.joined([part[holds[detectors.overview_bins(part) // SLABS]] for part in parts])
        return EventList(
            geometry=self._geometry,
            counts=np.ones((len(events), 1, 1), np.float32),
            scale=self._scale,
            norm=detectors,
            singles=self._singles,
            mu=self._mu if self._mu.per_cm.any() else None,
            scatter=self._scatter,
            facts=self._facts | ({"TimingResolution": self._scanner.timing_ps} if self._scanner.timing_ps else {}),
            events=events[detectors.order(events)],
        )

    def recording(self, seed: int) -> tuple[CylinderScan, Iterator[TimeBlock]]:
        """Draw the events as a scan of F-18, with times and delayeds, a stretch of time at a time.

        The phantom is in Bq/mL. If its counts would need the time T without decay, the scan lasts -ln(1 - lambda T) /
        lambda, where lambda is the decay constant.
        """
        nuclide, rng = NUCLIDES["F18"], np.random.default_rng(seed)
        rate_per_ms = np.log(2) / nuclide.half_life_s / 1000
        exposure_ms = 1000 * self._scale / (_PAIR_EFFICIENCY * self._best * nuclide.branching)
        if not 10 <= exposure_ms < _LONGEST / rate_per_ms:
            raise InputError(
                f"{self._counts:.3g} prompts need {exposure_ms / 1000:.3g} s of this activity without decay; a scan "
                f"gives 0.01 to {_LONGEST / rate_per_ms / 1000:.0f} s; give the activity in Bq/mL, or change the counts"
            )
        end_ms = round(-np.log1p(-exposure_ms * rate_per_ms) / rate_per_ms)

        def stretches() -> Iterator[TimeBlock]:
            edges_ms = np.unique(np.linspace(0, end_ms, 2 + int(self._counts / _BATCH / 2)).round().astype(int))
            for start_ms, stop_ms in progress(list(pairwise(edges_ms.tolist())), "simulating"):
                early, late = np.exp(-rate_per_ms * np.array([start_ms, stop_ms]))
                share = (early - late) / (rate_per_ms * exposure_ms)
                prompts = Events.joined(list(self._prompts(share, rng)))
                delayeds = self._drawn(self._random_tries, rng, rng.poisson(share * self._randoms), True)
                rows = np.column_stack(Events.joined([prompts, *delayeds]).columns)
                rows[len(prompts) :, 2] = DELAYED
                times_ms = np.sort(-np.log(rng.uniform(late, early, len(rows))) / rate_per_ms).clip(
                    start_ms, stop_ms - 1
                )
                rows = np.column_stack([rows.take(rng.permutation(len(rows)), axis=0), times_ms.astype(np.uint32)])
                yield TimeBlock(Frame(start_ms, stop_ms), rows)

        tracer = Tracer("F18", nuclide.half_life_s, nuclide.branching)
        return CylinderScan(self._cylinder, self._detectors, tracer), stretches()
