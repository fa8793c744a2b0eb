"""Any scanner, as a list of crystals with their efficiencies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowpet.corrections.randoms import fit_singles
from lowpet.scanner import crystal_pairs
from lowpet.scanner.crystal_pairs import NEVER, Pairs
from lowpet.scanner.events import Events, TofBins
from lowpet.scanner.outline import Outline
from lowpet.scanner.rings import SLABS, Scanner

_CHUNK = 1 << 21
_PAIRS_FOR_SUMS = 1 << 25  # slab sums sample about this many


@dataclass(frozen=True, eq=False)
class Detectors:
    """The normalisation of a list of events: what `Norm` is to sinograms. `Pairs` gives its equation.

    Sums are kept in the overview, a coarse sinogram (views, radial bins, slabs) of the cylinder that stands in for the
    scanner. With many pairs, they are estimated from an even sample of about 2^25.
    """

    scanner: Scanner  # the cylinder that stands in for it
    pairs: Pairs
    timing: TofBins
    bq_s_per_count: float | None

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.scanner, self.pairs.crystals_mm)

    @cached_property
    def pair_count(self) -> float:
        """The approximate number of crystal pairs that are in coincidence."""
        sizes, linked = np.diff(self.pairs.first).astype(float), np.tril(self.pairs.start != NEVER)
        return float(sizes @ linked @ sizes - linked.diagonal() @ sizes**2 / 2)

    def efficiencies(self, events: Events) -> np.ndarray:
        """(events,): the detection efficiency of each event's pair of crystals."""
        return crystal_pairs.efficiencies(self.pairs, events.first, events.second)

    def overview_bins(self, events: Events) -> np.ndarray:
        """(events,): each event's index in the flattened overview, which is negative outside the field of view."""
        return crystal_pairs.overview_bins(self.outline.tables, events.first, events.second)

    def order(self, events: Events) -> np.ndarray:
        """The order that puts neighbouring lines together."""
        bins = self.overview_bins(events).clip(min=0)
        return crystal_pairs.ordered(bins, int(bins.max(initial=0)) + 1)

    def stride(self, most: float | None) -> int:
        """Return the n for which every n-th pair makes about `most` pairs. None takes them all."""
        return max(int(self.pair_count / most), 1) if most else 1

    def lines(self, rays: np.ndarray | None = None, stride: int = 1) -> Iterator[tuple[Events, np.ndarray]]:
        """Yield every `stride`-th pair that can count, with its overview bin, a chunk at a time.

        `rays` is a flat mask of (views, radial bins) that limits the pairs.
        """
        rays, done = np.ones(self.scanner.views * self.scanner.radial_bins, bool) if rays is None else rays, 0
        while done < len(self.pairs.module):
            done, first, second, bins = crystal_pairs.listed(
                self.pairs, self.outline.tables, rays, done, stride, _CHUNK
            )
            yield Events.of(first, second), bins

    def slab_sums(self, scanner: Scanner) -> np.ndarray:
        """(views, radial bins, slabs): the efficiencies, summed over the pairs of each overview bin."""
        return self._slab_sums

    @cached_property
    def _slab_sums(self) -> np.ndarray:
        sums, stride = self._zeros(), self.stride(_PAIRS_FOR_SUMS)
        for events, bins in self.lines(stride=stride):
            crystal_pairs.add_up(bins, self.efficiencies(events), sums.ravel())
        return sums * stride

    def randoms_slab_sums(self, singles: np.ndarray, scanner: Scanner) -> np.ndarray:
        """(views, radial bins, slabs): singles[i] * singles[j], summed over the pairs of each overview bin."""
        sums, stride = self._zeros(), self.stride(_PAIRS_FOR_SUMS)
        for events, bins in self.lines(stride=stride):
            crystal_pairs.add_products(bins, events.first, events.second, singles, sums.ravel())
        return sums * stride

    def _zeros(self) -> np.ndarray:
        return np.zeros((self.scanner.views, self.scanner.radial_bins, SLABS))

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        """The modules whose crystals are all in coincidence, as a matrix, and a list of the pairs with only some."""
        start, sizes = self.pairs.start, np.diff(self.pairs.first)
        whole = np.tril(start != NEVER)
        tabled = np.argwhere(whole & (start >= 0))
        zeros, begins = np.flatnonzero(self.pairs.values <= 0), start[*tabled.T]
        partial = tabled[np.searchsorted(zeros, begins + sizes[tabled].prod(axis=1)) > np.searchsorted(zeros, begins)]
        whole[*partial.T] = False
        return (whole | whole.T).astype(np.float32), partial

    def partners(self, values: np.ndarray) -> np.ndarray:
        """(crystals,): for each crystal, the sum of `values` over those that it is in coincidence with."""
        (whole, partial), x = self._links, values.astype(np.float32)
        sums = (whole @ np.add.reduceat(x, self.pairs.first[:-1]))[self.pairs.module]
        crystal_pairs.add_partners(self.pairs, partial, x, sums)
        return np.asarray(sums)

    def fit_singles(self, fan_sums: np.ndarray, scanner: Scanner) -> np.ndarray:
        """(crystals,): the randoms' factors, fitted to the delayeds that touched each crystal."""
        return fit_singles(fan_sums, self.partners)
