"""The time blocks of a PETSIRD file: indexed in one pass, and then read a chunk at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from petsird.binary import DeadTimeTimeBlockSerializer

from lowpet.acquisition.coincidences import DELAYED, Chunk, Losses
from lowpet.formats.petsird import decoder
from lowpet.formats.petsird.decoder import BED, DEAD_TIME, GANTRY, NUMBER, OFFSET, SPARE_BYTES, START_MS, STOP_MS
from lowpet.formats.petsird.records import CutOff, read_record
from lowpet.formats.petsird.scanner import Layout
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame

CHUNK_BYTES = 1 << 20
_LONGEST_MS = 1 << 29  # six days
_STILL = np.array([1e-3, 1e-3, 1e-3, 0.2])  # a transform's rows may differ by this much; the last is in mm
_SETTLING_MS = 1000


@dataclass(frozen=True, eq=False)
class _Resumable(Chunk):
    state: np.ndarray


class Blocks:
    """A `Stream`. Its memory grows by a few hundred bytes for each megabyte of the file."""

    def __init__(self, path: Path, offset: int, layout: Layout) -> None:
        self._path, self._layout, self._size = path, layout, path.stat().st_size
        self.chunks: list[_Resumable] = []
        self.longest_block_ms, self.delayeds = 0, 0
        self._dead_times: list[tuple[int, int, int]] = []  # start, stop, offset
        self._moves: dict[int, tuple[int, np.ndarray]] = {}  # by kind: the first one's start and transform
        state, status = decoder.first_state(offset), decoder.GOING
        while status != decoder.ENDED:
            before, reached_s = state.copy(), max((chunk.stop_ms for chunk in self.chunks[-1:]), default=0) / 1000
            if state[OFFSET] >= self._size:
                raise CutOff(f"after {reached_s:g} s of events")
            data, status, rows, (start_ms, stop_ms, longest_ms), others = self._decode(state)
            if state[OFFSET] > self._size:
                status = decoder.GOING
            self._refuse(status, int(state[OFFSET]))
            if decoder.in_event_block(before):
                start_ms, stop_ms = min(start_ms, before[START_MS]), max(stop_ms, before[STOP_MS])
            if stop_ms > _LONGEST_MS:
                raise InputError(f"has events at {stop_ms / 1000:,.0f} s, past the limit of six days; it is damaged")
            if start_ms < stop_ms:
                delayeds = int(np.count_nonzero(rows[:, 2] == DELAYED))
                times = int(start_ms), int(stop_ms)
                self.chunks.append(_Resumable(*times, int(before[NUMBER]), len(rows), len(rows) - delayeds, before))
                self.longest_block_ms, self.delayeds = max(self.longest_block_ms, longest_ms), self.delayeds + delayeds
            if state[OFFSET] <= self._size:
                self._note(others, data, int(before[OFFSET]))
        if not self.chunks:
            raise InputError("holds no block of events")

    def _decode(self, state: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]:
        limit = int(min(CHUNK_BYTES, self._size - state[OFFSET]))
        data, out = np.zeros(limit + SPARE_BYTES, np.uint8), np.empty((limit // 3 + 1, 4), np.uint32)
        with self._path.open("rb", buffering=0) as file:
            file.seek(state[OFFSET])
            file.readinto(data.data)
        status, count, times, others = decoder.decode(data, limit, state, self._layout.types, self._layout.windows, out)
        return data, status, out[:count], times, others

    @staticmethod
    def _refuse(status: int, offset: int) -> None:
        if status == decoder.UNKNOWN_BIN:
            raise InputError(f"an event before byte {offset:,} names a bin that the header lacks; the file is damaged")
        if status == decoder.DAMAGED:
            raise InputError(f"is damaged near byte {offset:,}; copy or convert it again")

    def _note(self, blocks: np.ndarray, data: np.ndarray, offset: int) -> None:
        self._dead_times += [(start, stop, offset + at) for start, stop, at in blocks[blocks[:, 0] == DEAD_TIME, 1:4]]
        for kind, name, count in ((BED, "bed", 1), (GANTRY, "gantry", len(self._layout.types))):
            if len(moves := blocks[blocks[:, 0] == kind]) == 0:
                continue
            if kind == GANTRY and (data[moves[:, 4]] != count).any():
                raise InputError("a gantry movement does not have one transform for each type of module; it is damaged")
            found = data[moves[:, 4:] + (kind == GANTRY) + np.arange(48 * count)].view("<f4").reshape(-1, 3, 4)
            first = self._moves.setdefault(kind, (int(moves[0, 1]), found[0]))[1]
            with np.errstate(all="ignore"):
                if not (np.abs(found - first) <= _STILL).all():
                    raise InputError(f"the {name} moves during the scan, which lowpet cannot follow")

    def transform(self, kind: int) -> np.ndarray:
        """(3, 4): where the bed or the gantry stands all through the scan."""
        start_ms, transform = self._moves.get(kind, (0, np.eye(3, 4)))
        late = start_ms > min(chunk.start_ms for chunk in self.chunks) + _SETTLING_MS
        if late and not (np.abs(transform - np.eye(3, 4)) <= _STILL).all():
            raise InputError(f"the bed or gantry moves after {start_ms / 1000:g} s, which lowpet cannot follow")
        return transform

    def read(self, number: int) -> np.ndarray:
        _, status, rows, _, _ = self._decode(state := self.chunks[number].state.copy())
        self._refuse(status, int(state[OFFSET]))
        if len(rows) != (chunk := self.chunks[number]).events or rows[:, 3].max(initial=0) >= chunk.stop_ms:
            raise InputError("was changed while it was being read")
        return rows

    def losses(self, frame: Frame, prompts_per_second: np.ndarray) -> Losses | None:
        """Their mean over the frame, weighted by its prompts."""
        so_far, layout = np.append(0, prompts_per_second.cumsum()), self._layout
        weights, crystal, modules = 0.0, np.zeros(1), np.zeros(1)
        for start_ms, stop_ms, offset in self._dead_times:
            start_ms, stop_ms = max(start_ms, frame.start_ms), min(stop_ms, frame.stop_ms)
            if start_ms < stop_ms:
                weight = np.ptp(np.interp([start_ms, stop_ms], 1000 * np.arange(len(so_far)), so_far)) + 1e-9
                data = np.memmap(self._path, np.uint8, "r")  # anew, or the pages of every block would stay
                block = read_record(DeadTimeTimeBlockSerializer(), data, offset, "dead time")[0]
                by_crystal, by_modules = _live_fractions(block.alive_time_fractions, layout)
                weights, crystal, modules = (
                    weights + weight,
                    crystal + weight / by_crystal,
                    modules + weight / by_modules,
                )
        if not weights:
            return None
        module = layout.module if len(modules) > 1 else np.zeros_like(layout.module)
        return Losses((crystal / weights).astype(np.float32), module, (modules / weights).astype(np.float32))


def _live_fractions(stored: Any, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Of each crystal and of each pair of modules; the second is (1, 1) if the block has none."""
    by_crystal, by_modules, firsts = np.ones(len(layout.module)), np.ones((1, 1)), np.append(0, layout.modules.cumsum())
    wrong = InputError("a block of dead time does not fit the scanner, or has fractions outside 0 to 1; it is damaged")
    for (first, bins, energies), values in zip(layout.types, stored.singles_alive_time_fractions, strict=False):
        if len(values) not in (0, bins):
            raise wrong
        by_crystal[first : first + len(values) // energies] = values.reshape(-1, energies).mean(axis=1)
    for a, row in enumerate(stored.module_pair_alive_time_fractions[: len(layout.types)]):
        for b, array in enumerate(row[: a + 1]):
            # The model leaves open how the matrix is nested in the array, so only the order of its values counts.
            values = np.concatenate([[], *(line for matrix in array.flat for line in matrix)])
            if len(values) == 0:
                continue
            by_modules = np.ones((firsts[-1],) * 2) if len(by_modules) == 1 else by_modules
            part = by_modules[firsts[a] : firsts[a + 1], firsts[b] : firsts[b + 1]]
            if len(values) == part.size:
                part[:] = values.reshape(part.shape)
            elif a == b and len(values) == (part.size + len(part)) // 2:
                part[np.tril_indices(len(part))] = values
            else:
                raise wrong
    by_modules = np.tril(by_modules) + np.tril(by_modules, -1).T
    if not all(((part >= 0) & (part <= 1.001)).all() for part in (by_crystal, by_modules)):
        raise wrong
    return np.where(by_crystal > 1e-6, by_crystal, 1), np.where(by_modules > 1e-6, by_modules, 1)
