"""The time blocks of a PETSIRD file: indexed in one pass, and then read a chunk at a time."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.acquisition.coincidences import DELAYED, Chunk, DeadTime
from lowpet.formats.petsird import decoder
from lowpet.formats.petsird.decoder import BED, DEAD_TIME, EVENTS, GANTRY, NUMBER, OFFSET, START_MS, STOP_MS, TAGS
from lowpet.formats.petsird.efficiencies import MOST_MODULES, Layout
from lowpet.formats.petsird.records import CutOff, entry, read_record
from lowpet.formats.petsird.schema import Type
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame

CHUNK_BYTES = 1 << 20
_LONGEST_MS = 1 << 29  # six days
_STILL = np.array([1e-3, 1e-3, 1e-3, 0.2])  # a transform's rows may differ by this much; the last is in mm
_SETTLING_MS = 1000
_LEAD_IN = 100  # how many times longer and emptier than the rest a first block must be, to be no part of the scan


@dataclass(frozen=True, eq=False)
class _Resumable(Chunk):
    state: np.ndarray


class _Clock:
    """Finds when the scan starts, from the blocks of events as the decoder notes them."""

    def __init__(self) -> None:
        self._first_two = np.empty((0, 6), np.int64)
        self._earliest_ms, self._latest_ms, self._longest_ms = 1 << 32, 0, 0  # of all but the first

    def note(self, blocks: np.ndarray) -> None:
        starts, stops = blocks[0 if len(self._first_two) else 1 :, 1:3].T
        self._first_two = np.vstack([self._first_two, blocks[:2]])[:2]
        self._earliest_ms = int(starts.min(initial=self._earliest_ms))
        self._latest_ms = int(stops.max(initial=self._latest_ms))
        self._longest_ms = int((stops - starts).max(initial=self._longest_ms))

    def settle(self, events: int) -> tuple[int, int]:
        """The scan's start on the file's clock, and the longest block, in ms.

        STIR2PETSIRD ends a block at each time tag and starts the first at 0. If the scanner's clock started late, that
        block claims the whole wait for a few events, and the acquisition began at its end.
        """
        start_ms, stop_ms = self._first_two[0, 1:3].tolist()
        if start_ms == 0 and 0 < _LEAD_IN * self._longest_ms < stop_ms <= self._earliest_ms:
            early = int(self._first_two[1, 5])
            if _LEAD_IN * early / stop_ms < (events - early) / (self._latest_ms - self._earliest_ms):
                return self._earliest_ms, self._longest_ms
        return min(start_ms, self._earliest_ms), max(self._longest_ms, stop_ms - start_ms)


class Blocks:
    """A `Stream`, whose time runs from the first block of events. That is at `origin_ms` on the file's clock.

    Its memory grows by a few hundred bytes for each megabyte of the file.
    """

    def __init__(self, path: Path, offset: int, block: Type, layout: Layout) -> None:
        self._path, self._layout, self._size = path, layout, path.stat().st_size
        self._block, self._grammar, self.origin_ms = block, decoder.grammar_of(block), 0
        self._dead_times: list[tuple[int, int, int]] = []  # start and stop on the file's clock, and offset
        self._moves: dict[int, tuple[int, np.ndarray]] = {}  # by kind: the first one's start and transform
        chunks = self._index(offset, clock := _Clock())
        if not chunks:
            raise InputError("holds no block of events")
        events = sum(chunk.events for chunk in chunks)
        self.delayeds = events - sum(chunk.prompts for chunk in chunks)
        self.origin_ms, self.longest_block_ms = clock.settle(events)
        self.chunks = [
            replace(
                each, start_ms=max(each.start_ms - self.origin_ms, 0), stop_ms=max(each.stop_ms - self.origin_ms, 1)
            )
            for each in chunks
        ]
        if (stop_ms := max(chunk.stop_ms for chunk in self.chunks)) > _LONGEST_MS:
            raise InputError(f"has events at {stop_ms / 1000:,.0f} s, past the limit of six days; it is damaged")

    def _index(self, offset: int, clock: _Clock) -> list[_Resumable]:
        """The chunks that have events, on the file's clock."""
        state, status, chunks = decoder.first_state(offset), decoder.GOING, list[_Resumable]()
        while status != decoder.ENDED:
            if state[OFFSET] >= self._size:
                reached_ms = chunks[-1].stop_ms - chunks[0].start_ms if chunks else 0
                raise CutOff(f"after {reached_ms / 1000:g} s of events")
            before = state.copy()
            data, status, rows, blocks = self._decode(state)
            if state[OFFSET] > self._size:
                status = decoder.GOING
            else:
                self._refuse(status, int(state[OFFSET]))
                self._note(blocks, data, int(before[OFFSET]))
            clock.note(of_events := blocks[blocks[:, 0] == EVENTS])
            times = of_events[:, 1:3]
            if decoder.in_event_block(before):
                times = np.append(times, before[[START_MS, STOP_MS]])
            if times.size:
                prompts = int(np.count_nonzero(rows[:, 2] != DELAYED))
                span_ms = int(times.min()), int(times.max())
                chunks.append(_Resumable(*span_ms, int(before[NUMBER]), len(rows), prompts, before))
        return chunks

    def _decode(self, state: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
        limit, layout = int(min(CHUNK_BYTES, self._size - state[OFFSET])), self._layout
        data, out = np.zeros(limit + decoder.SPARE_BYTES, np.uint8), np.empty((limit // 3 + 1, 4), np.uint32)
        with self._path.open("rb", buffering=0) as file:
            file.seek(state[OFFSET])
            file.readinto(data.data)
        status, count, blocks = decoder.decode(
            data, limit, state, self._grammar, layout.types, layout.windows, self.origin_ms, out
        )
        return data, status, out[:count], blocks

    @staticmethod
    def _refuse(status: int, offset: int) -> None:
        if status == decoder.UNKNOWN_BIN:
            raise InputError(f"an event before byte {offset:,} names a bin that the header lacks; the file is damaged")
        if status == decoder.DAMAGED:
            raise InputError(f"is damaged near byte {offset:,}; copy or convert it again")

    def _note(self, blocks: np.ndarray, data: np.ndarray, offset: int) -> None:
        dead_times = blocks[blocks[:, 0] == DEAD_TIME, 1:4].tolist()
        self._dead_times += [(start, stop, offset + at) for start, stop, at in dead_times]
        for kind, name in ((BED, "bed"), (GANTRY, "gantry")):
            if len(moves := blocks[blocks[:, 0] == kind]) == 0:
                continue
            listed = self._block[TAGS[kind]].parts[1].kind == "array"  # from 0.10, one for each type
            count = len(self._layout.types) if listed else 1
            if listed and (data[moves[:, 4]] != count).any():
                raise InputError("a gantry movement does not have one transform for each type of module; it is damaged")
            found = data[moves[:, 4:5] + listed + np.arange(48 * count)].view("<f4").reshape(-1, 3, 4)
            first = self._moves.setdefault(kind, (int(moves[0, 1]), found[0]))[1]
            with np.errstate(all="ignore"):
                if not (np.abs(found - first) <= _STILL).all():
                    raise InputError(f"the {name} moves during the scan, which lowpet cannot follow")

    def transform(self, kind: int) -> np.ndarray:
        """(3, 4): where the bed or the gantry stands all through the scan."""
        start_ms, transform = self._moves.get(kind, (0, np.eye(3, 4)))
        start_ms -= self.origin_ms
        if start_ms > _SETTLING_MS and not (np.abs(transform - np.eye(3, 4)) <= _STILL).all():
            raise InputError(f"the bed or gantry moves after {start_ms / 1000:g} s, which lowpet cannot follow")
        return transform

    def read(self, number: int) -> np.ndarray:
        _, status, rows, _ = self._decode(state := self.chunks[number].state.copy())
        self._refuse(status, int(state[OFFSET]))
        if len(rows) != (chunk := self.chunks[number]).events or rows[:, 3].max(initial=0) >= chunk.stop_ms:
            raise InputError("was changed while it was being read")
        return rows

    def losses(self, frame: Frame, prompts_per_second: np.ndarray) -> DeadTime | None:
        """Their mean over the frame, weighted by its prompts."""
        so_far, layout = np.append(0, prompts_per_second.cumsum()), self._layout
        weights, crystal, modules = 0.0, np.zeros(1), np.zeros(1)
        for start_ms, stop_ms, offset in self._dead_times:
            start_ms = max(start_ms - self.origin_ms, frame.start_ms)
            stop_ms = min(stop_ms - self.origin_ms, frame.stop_ms)
            if start_ms < stop_ms:
                weight = np.ptp(np.interp([start_ms, stop_ms], 1000 * np.arange(len(so_far)), so_far)) + 1e-9
                data = np.memmap(self._path, np.uint8, "r")  # anew, or the pages of every block would stay
                block = read_record(self._block[TAGS[DEAD_TIME]], data, offset, "dead time")[0]
                by_crystal, by_modules = _live_fractions(block["aliveTimeFractions"], layout)
                weights, crystal, modules = (
                    weights + weight,
                    crystal + weight / by_crystal,
                    modules + weight / by_modules,
                )
        if not weights:
            return None
        module = layout.module if len(modules) > 1 else np.zeros_like(layout.module)
        return DeadTime((crystal / weights).astype(np.float32), module, (modules / weights).astype(np.float32))


def _in_order(nested: Any) -> np.ndarray:
    """From 0.10 the model leaves open how a matrix is nested in its array, so only the order of its values counts."""
    if isinstance(nested, np.ndarray):
        return nested.ravel()
    return np.concatenate([np.empty(0), *map(_in_order, nested or [])])


def _live_fractions(stored: Any, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Of each crystal and of each pair of modules; the second is (1, 1) if the block has none."""
    by_crystal, by_modules = np.ones(len(layout.module)), np.ones((1, 1))
    wrong = InputError("a block of dead time does not fit the scanner, or has fractions outside 0 to 1; it is damaged")
    singles = stored["singlesAliveTimeFractions"]
    for (first, bins, energies), count, values in zip(layout.types, layout.modules, singles, strict=False):
        if len(values) == count:  # STIR2PETSIRD gives one for each module
            values = values.repeat(bins // count)
        if len(values) not in (0, bins):
            raise wrong
        by_crystal[first : first + len(values) // energies] = values.reshape(-1, energies).mean(axis=1)
    matrices = stored.get("modulePairAliveTimeFractions") or stored.get("moduleCoincidenceAliveTimeFractions")
    for a, b in np.transpose(np.tril_indices(len(layout.types))).tolist():
        if len(values := _in_order(matrix := entry(matrices, a, b))) == 0:
            continue
        if (modules := layout.modules.sum()) > MOST_MODULES:
            raise InputError(f"has dead times for pairs of {modules:,} modules, and the limit is {MOST_MODULES:,}")
        by_modules = np.ones((modules, modules)) if len(by_modules) == 1 else by_modules
        part = layout.between(by_modules, a, b)
        if len(values) == part.size:
            part[:] = values.reshape(part.shape)
        elif isinstance(matrix, np.ndarray) and matrix.shape in ((1, 1), (len(part), 1), (1, part.shape[1])):
            part[:] = matrix  # 0.7 lets one value stand for all modules
        elif a == b and len(values) == (part.size + len(part)) // 2:
            part[np.tril_indices(len(part))] = values
        else:
            raise wrong
    by_modules = np.tril(by_modules) + np.tril(by_modules, -1).T
    if not all(((part >= 0) & (part <= 1.001)).all() for part in (by_crystal, by_modules)):
        raise wrong
    return np.where(by_crystal > 1e-6, by_crystal, 1), np.where(by_modules > 1e-6, by_modules, 1)
