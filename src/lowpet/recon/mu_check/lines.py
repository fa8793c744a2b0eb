"""A sample of a scan's lines of response, in one form for every scanner and format."""

from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from lowpet.acquisition.coincidences import DELAYED, Coincidences
from lowpet.acquisition.listmode import Listmode
from lowpet.formats.siemens.histogram import ADDRESS_BITS
from lowpet.formats.siemens.petlink import Petlink
from lowpet.scanner.events import Events
from lowpet.scanner.frame import Frame
from lowpet.scanner.rings import Scanner

_MOST_EVENTS, _PAIRS = 2_000_000, 2_000_000
_FEWEST_COUNTS = 20_000  # prompts less delayeds, to judge a map by
_PIECES = 32  # of a long file
_ADDRESS_STRIDE = 181  # a prime, so that it meets every ray equally often


@dataclass(frozen=True, eq=False)
class Lines:
    """Events in the order of time, and an even sample of the pairs of crystals that could have counted."""

    scanner: Scanner
    crystals_mm: np.ndarray  # (crystals, 3)
    prompts: Events
    delayeds: Events
    pairs: Events
    efficiencies: np.ndarray  # of the pairs

    @property
    def too_few(self) -> bool:
        return len(self.prompts) - len(self.delayeds) < _FEWEST_COUNTS

    def stretch(self, number: int, count: int) -> Lines:
        """One of `count` consecutive parts of the scan that have equal numbers of events."""
        prompts, delayeds = (
            events[number * len(events) // count : (number + 1) * len(events) // count]
            for events in (self.prompts, self.delayeds)
        )
        return replace(self, prompts=prompts, delayeds=delayeds)

    @property
    def centre_mm(self) -> np.ndarray:
        """Of the prompts less the delayeds. Across the scanner, twice a line's middle averages to the source."""
        ends = [np.concatenate([events.first, events.second]) for events in (self.prompts, self.delayeds)]
        net = np.subtract(*(np.bincount(each, minlength=len(self.crystals_mm)) for each in ends))
        return np.asarray(net @ self.crystals_mm * [2, 2, 1] / max(net.sum(), 1))

    def thinned(self, most_prompts: int) -> Lines:
        every = -(-len(self.prompts) // most_prompts) or 1
        return replace(self, prompts=self.prompts[::every], delayeds=self.delayeds[::every])


@singledispatch
def sample_lines(listmode: Listmode, frame: Frame) -> Lines:
    """Up to two million events from all over the frame, so that time and memory do not grow with the scan."""
    raise NotImplementedError(type(listmode))


@sample_lines.register
def _(listmode: Petlink, frame: Frame) -> Lines:
    scanner, norm, span = listmode.scanner, listmode.detection, listmode.positions(frame)
    pieces = [span[n * len(span) // _PIECES : (n + 1) * len(span) // _PIECES] for n in range(_PIECES)]
    # Time tags can outnumber the events of a slow scan.
    most = (_MOST_EVENTS + min(frame.stop_ms - frame.start_ms, len(span), 4 * _MOST_EVENTS)) // _PIECES
    words = np.concatenate([listmode.words[piece.start : piece[:most].stop] for piece in pieces])
    rays, planes = scanner.views * scanner.radial_bins, scanner.ring_pairs.shape[1]
    by_plane = (scanner.ring_pairs * scanner.crystals).astype(np.uint32)
    by_ray = scanner.bin_crystals.reshape(2, -1).astype(np.uint32)

    def events(addresses: np.ndarray) -> Events:
        plane, ray = np.divmod(addresses[addresses < rays * planes], np.uint32(rays))
        return Events.of(*(by_plane[end].take(plane) + by_ray[end].take(ray) for end in (0, 1)))

    addresses = np.arange(0, rays * planes, _ADDRESS_STRIDE, dtype=np.uint32)
    pairs, (plane, ray) = events(addresses), np.divmod(addresses, np.uint32(rays))
    of_ray = norm.geometric.mean(axis=0) * norm.interference.T[np.arange(scanner.views) % scanner.block]
    efficiencies = of_ray.astype(np.float32).take(ray) / norm.axial[scanner.ring_pair_plane].take(plane)
    efficiencies *= norm.crystal.take(pairs.first) * norm.crystal.take(pairs.second)
    ring, position = np.divmod(np.arange(scanner.rings * scanner.crystals), scanner.crystals)
    crystals_mm = np.column_stack([scanner.ring_xy_mm(position), scanner.ring_z_mm(ring)]).astype(np.float32)
    prompts, delayeds = (events(words[words >> 30 == kind] & np.uint32(ADDRESS_BITS)) for kind in (1, 0))
    counting = np.flatnonzero(efficiencies)
    return Lines(scanner, crystals_mm, prompts, delayeds, pairs[counting], efficiencies[counting])


@sample_lines.register
def _(listmode: Coincidences, frame: Frame) -> Lines:
    detectors, chunks = listmode.detectors, listmode.stream.chunks
    numbers = [n for n, chunk in enumerate(chunks) if chunk.start_ms < frame.stop_ms and chunk.stop_ms > frame.start_ms]
    numbers = numbers[:: -(-len(numbers) // _PIECES) or 1]
    parts = [np.empty((0, 4), np.uint32)]
    for rows in map(listmode.stream.read, numbers):
        kept = np.flatnonzero((rows[:, 3] >= frame.start_ms) & (rows[:, 3] < frame.stop_ms))
        parts.append(rows[kept[:: -(-len(kept) * len(numbers) // _MOST_EVENTS) or 1]])
    rows = np.concatenate(parts)
    prompts, delayeds = (Events.of(*rows[(rows[:, 2] == DELAYED) == kind].T[:2]) for kind in (False, True))
    pairs = Events.joined([events for events, _ in detectors.lines(stride=detectors.stride(_PAIRS))])
    return Lines(listmode.scanner, detectors.pairs.crystals_mm, prompts, delayeds, pairs, detectors.efficiencies(pairs))
