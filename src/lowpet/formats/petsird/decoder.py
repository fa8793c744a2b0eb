"""A compiled walk through a file's time blocks, which can stop and go on between any two numbers."""

from typing import Any

import numpy as np
from numba import njit

from lowpet.acquisition.coincidences import DELAYED

EVENTS, BED, GANTRY, DEAD_TIME = 0, 2, 3, 4  # kinds of block
GOING, ENDED, DAMAGED, UNKNOWN_BIN = range(4)
SPARE_BYTES = 1024  # that must follow `limit`; no step reads as many

# The state is an int64 array. Its last entries hold, for each depth of the lists, the items left and the one reached.
OFFSET, _BATCH, _FIELD, _DEPTH, START_MS, STOP_MS, NUMBER, _LEFT = range(8)
_INDEX = _LEFT + 6

# Each field of each kind of block, after its time interval: the depth of its lists, the varints or else the bytes in
# an item, the depth at which there is an array of any rank in place of a list, and whether the block ends with it.
_FIELDS = np.array(
    [
        (2, 2, 0, -1, 0),  # events: singles,
        (3, 3, 0, -1, 0),  # prompts,
        (3, 3, 0, -1, 0),  # delayeds,
        (4, 5, 0, -1, 0),  # triples,
        (5, 5, 0, -1, 1),  # and quadruples, which this version writes like triples
        (0, 1, 0, -1, 0),  # external signal: its number,
        (1, 0, 4, -1, 1),  # and values
        (0, 0, 48, -1, 1),  # bed movement
        (1, 0, 48, -1, 1),  # gantry movement
        (2, 0, 4, -1, 0),  # dead time: of singles,
        (5, 0, 4, 2, 1),  # and of module pairs
        (2, 1, 0, -1, 0),  # singles histograms: by unit,
        (2, 1, 0, -1, 1),  # and by bin
    ]
)
_FIRST_FIELD = np.array([0, 5, 7, 8, 9, 11])
_PROMPTS, _DELAYEDS = 1, 2
_HUGE = 1 << 40


def first_state(offset: int) -> np.ndarray:
    state = np.zeros(_INDEX + 6, np.int64)
    state[OFFSET], state[_FIELD] = offset, -1
    return state


def in_event_block(state: np.ndarray) -> bool:
    return bool(0 <= state[_FIELD] < _FIRST_FIELD[1])


@njit(cache=True, _nrt=False)
def _varint(data: np.ndarray, at: Any) -> tuple[Any, Any]:
    """The value, which is _HUGE for all from that on, and where the next starts."""
    place = np.uint64(at)
    a, b, c = np.int64(data[place]), np.int64(data[place + np.uint64(1)]), np.int64(data[place + np.uint64(2)])
    second = a >> 7
    third = second & b >> 7
    value: Any = a & 0x7F | (b & 0x7F) << 7 & -second | (c & 0x7F) << 14 & -third
    at += 1 + second + third
    if third & c >> 7:  # longer ones are rare, and only they cost a branch
        for shift in range(21, 70, 7):
            byte = np.int64(data[at])
            value = value | (byte & 0x7F) << shift if shift < 42 else _HUGE if byte & 0x7F else value
            at += 1
            if byte < 0x80:
                break
    return min(value, _HUGE), at


@njit(cache=True, nogil=True, error_model="numpy")
def decode(
    data: np.ndarray, limit: int, state: np.ndarray, types: np.ndarray, windows: np.ndarray, out: np.ndarray
) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Go on from `state`, whose offset is that of `data`, until byte `limit` is passed or the blocks end.

    `types` has, for each type of module, its first crystal, its detection bins and its energy bins. `windows` has, for
    each pair of types, its first row of the Timing and its bins. `out` gets rows as `Stream.read` gives them, and needs
    room for limit / 3 + 1. Events are spread evenly over their block's time.

    Returns the status, the number of rows, the event blocks' earliest start, latest stop and greatest length, and a row
    for each block of movement or dead time: its kind, start, stop, and where its interval and its fields begin.
    """
    at, count, status, blocks = 0, 0, GOING, 0
    batch, field, depth, start, stop = state[_BATCH], state[_FIELD], state[_DEPTH], state[START_MS], state[STOP_MS]
    left, index = state[_LEFT:_INDEX], state[_INDEX:]
    others, times = np.empty((limit // 3 + 1, 5), np.int64), np.array([_HUGE, 0, 0])
    while at < limit and status == GOING:
        if field < 0 and batch == 0:
            batch, at = _varint(data, at)
            status = GOING if batch else ENDED
        elif field < 0:
            kind, begin = data[at], at + 1
            start, at = _varint(data, begin)
            stop, at = _varint(data, at)
            if kind >= len(_FIRST_FIELD) or not start <= stop < 1 << 32:
                status = DAMAGED
                break
            batch, field, depth, left[0] = batch - 1, _FIRST_FIELD[kind], 0, 1
            if kind == EVENTS:
                stop = max(stop, start + 1)
                times[0], times[1], times[2] = min(times[0], start), max(times[1], stop), max(times[2], stop - start)
            elif BED <= kind <= DEAD_TIME:
                others[blocks, 0], others[blocks, 1], others[blocks, 2] = kind, start, stop
                others[blocks, 3], others[blocks, 4] = begin, at
                blocks += 1
        elif left[depth] == 0 and depth > 0:
            depth -= 1
        elif left[depth] == 0:
            field, left[0] = -1 if _FIELDS[field, 4] else field + 1, 1
        elif depth < _FIELDS[field, 0]:
            length, at = _varint(data, at)
            if depth == _FIELDS[field, 3]:
                rank, length = length, 1
                for _ in range(min(rank, 8)):
                    size, at = _varint(data, at)
                    length = min(length * min(size, 1 << 20), _HUGE)
                length = length if rank <= 8 else _HUGE
            status = GOING if length < _HUGE else DAMAGED
            left[depth], index[depth] = left[depth] - 1, index[depth] + 1
            depth += 1
            left[depth], index[depth] = length, -1
        elif _FIELDS[field, 2]:
            at, left[depth] = at + left[depth] * _FIELDS[field, 2], 0
        elif field != _PROMPTS and field != _DELAYEDS:
            for _ in range(_FIELDS[field, 1]):
                at = _varint(data, at)[1]
            left[depth] -= 1
        elif not index[2] <= index[1] < len(types):
            status = UNKNOWN_BIN
        else:
            first_a, bins_a, energies_a = types[index[1]]
            first_b, bins_b, energies_b = types[index[2]]
            row, tof_bins = windows[index[1], index[2]]
            row, timed = (row, np.int64(tof_bins > 1)) if field == _PROMPTS else (DELAYED, 0)
            todo, before, wrong = left[depth], state[NUMBER], False
            while todo and at < limit:
                a, at = _varint(data, at)
                b, at = _varint(data, at)
                tof, at = _varint(data, at)
                wrong |= (a >= bins_a) | (b >= bins_b) | (tof * timed >= tof_bins)
                if energies_a > 1 or energies_b > 1:
                    a, b = np.uint32(a) // np.uint32(energies_a), np.uint32(b) // np.uint32(energies_b)
                place = np.uint64(count)
                share = (np.uint64(before + count) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
                out[place, 0], out[place, 1], out[place, 2] = first_a + a, first_b + b, row + tof * timed
                out[place, 3] = np.uint64(start) + (share * np.uint64(stop - start) >> np.uint64(32))
                count, todo = count + 1, todo - 1
            left[depth], status = todo, UNKNOWN_BIN if wrong else GOING
    state[_BATCH], state[_FIELD], state[_DEPTH], state[START_MS], state[STOP_MS] = batch, field, depth, start, stop
    state[OFFSET] += at
    state[NUMBER] += count
    return status, count, times, others[:blocks].copy()
