"""A compiled walk through a file's time blocks, which can stop and go on between any two numbers."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from lowpet.acquisition.coincidences import DELAYED
from lowpet.formats.petsird.schema import FIXED, MOST_RANK, VARINTS, Type
from lowpet.runtime.errors import InputError

EVENTS, BED, GANTRY, DEAD_TIME = range(4)  # of block; the others are skipped
TAGS = "EventTimeBlock", "BedMovementTimeBlock", "GantryMovementTimeBlock", "DeadTimeTimeBlock"
GOING, ENDED, DAMAGED, UNKNOWN_BIN = range(4)
SPARE_BYTES = 1024  # that must follow `limit`; no step reads as many
_HUGE, _DEEPEST = 1 << 40, 6

# The state is an int64 array. Its last entries hold, for each depth of the lists, the items left and the one reached.
OFFSET, _BATCH, _FIELD, _DEPTH, _KIND, START_MS, STOP_MS, NUMBER, _LEFT = range(9)
_INDEX = _LEFT + _DEEPEST

# A field is lists within lists. Its row has their depth, the varints or else the bytes in an item, what the items are,
# whether the block ends with it, and for each depth how many lengths to multiply, or 0 if the data say how many.
_LISTS, _VARINTS, _BYTES, _ROLE, _LAST, _RANKS = range(6)
_SKIPPED, _PROMPTS, _DELAYEDS = range(3)


class Grammar(NamedTuple):
    """What the decoder needs of a schema."""

    cases: np.ndarray  # for each kind of block, in the file's order: its first field, and its place in TAGS or -1
    fields: np.ndarray


def _sizes(item: Type) -> np.ndarray:
    """The varints and the other bytes in an item of a fixed shape."""
    if item.kind == "record":
        return np.sum([_sizes(part) for part in item.parts], axis=0)
    if item.kind == "array":
        return prod(item.shape) * _sizes(item.item)  # type: ignore[arg-type]
    return np.array([1, 0] if item.kind in VARINTS else [0, np.dtype(FIXED[item.kind]).itemsize])


def _rows(record: Type) -> list[list[int]]:
    rows = []
    for name, field in zip(record.names, record.parts, strict=True):
        if name == "aliveTimeFractions":
            rows += _rows(field)
        elif name != "timeInterval":
            ranks = []
            while field.kind == "optional" or field.shape is None or None in field.shape:
                ranks.append(1 if field.kind == "optional" else len(field.shape or ()))  # a list of one or none
                field = field.item
            role = {"promptEvents": _PROMPTS, "delayedEvents": _DELAYEDS}.get(name, _SKIPPED)
            if role and field.names != ("detectionBins", "tofIdx"):
                raise InputError("its schema has a coincidence's fields in an unknown order; convert it again")
            rows.append([len(ranks), *_sizes(field), role, False, *ranks, *[1] * (_DEEPEST - len(ranks))])
    return rows


def grammar_of(block: Type) -> Grammar:
    """Of a schema that `read_schema` has accepted, whose fields all have types that some release gave them."""
    cases, fields = [], list[list[int]]()
    for tag, record in zip(block.names, block.parts, strict=True):
        cases.append((len(fields), TAGS.index(tag) if tag in TAGS else -1))
        rows = _rows(record)
        if record.names[0] != "timeInterval" or record.item.names != ("start", "stop") or not rows:
            raise InputError(f"its schema's {tag} is not a time interval and then data; convert it again")
        fields += rows
        fields[-1][_LAST] = True
    return Grammar(np.array(cases, np.int64), np.array(fields, np.int64))


def first_state(offset: int) -> np.ndarray:
    state = np.zeros(_INDEX + _DEEPEST, np.int64)
    state[OFFSET], state[_FIELD] = offset, -1
    return state


def in_event_block(state: np.ndarray) -> bool:
    return bool(state[_FIELD] >= 0 and state[_KIND] == EVENTS)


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
    data: np.ndarray,
    limit: int,
    state: np.ndarray,
    grammar: Grammar,
    types: np.ndarray,
    windows: np.ndarray,
    origin_ms: int,
    out: np.ndarray,
) -> tuple[int, int, np.ndarray]:
    """Go on from `state`, whose offset is that of `data`, until byte `limit` is passed or the blocks end.

    `types` has, for each type of module, its first crystal, its detection bins and its energy bins. `windows` has, for
    each pair of types, its first row of the Timing and its bins. `out` gets rows as `Stream.read` gives them, and needs
    room for limit / 3 + 1. Events are spread evenly over their block's time, which is counted from `origin_ms`.

    Returns the status, the number of rows, and a row for each block that began and is not skipped: its kind, its start
    and stop on the file's clock, where its interval and its fields begin, and the events before it.
    """
    at, count, status, noted = 0, 0, GOING, 0
    batch, field, depth, start, stop = state[_BATCH], state[_FIELD], state[_DEPTH], state[START_MS], state[STOP_MS]
    left, index, (cases, fields) = state[_LEFT:_INDEX], state[_INDEX:], grammar
    blocks = np.empty((limit // 3 + 1, 6), np.int64)
    while at < limit and status == GOING:
        if field < 0 and batch == 0:
            batch, at = _varint(data, at)
            status = GOING if batch else ENDED
        elif field < 0:
            case, begin = data[at], at + 1
            start, at = _varint(data, begin)
            stop, at = _varint(data, at)
            if case >= len(cases) or not start <= stop < 1 << 32:
                status = DAMAGED
                break
            batch, field, depth, left[0] = batch - 1, cases[case, 0], 0, 1
            state[_KIND] = kind = cases[case, 1]
            if kind == EVENTS:
                stop = max(stop, start + 1)
            if kind >= 0:
                blocks[noted, 0], blocks[noted, 1], blocks[noted, 2] = kind, start, stop
                blocks[noted, 3], blocks[noted, 4], blocks[noted, 5] = begin, at, state[NUMBER] + count
                noted += 1
        elif left[depth] == 0 and depth > 0:
            depth -= 1
        elif left[depth] == 0:
            field, left[0] = -1 if fields[field, _LAST] else field + 1, 1
        elif depth < fields[field, _LISTS]:
            rank, length = fields[field, _RANKS + depth], 1
            if rank == 1:
                length, at = _varint(data, at)
            else:
                if rank == 0:
                    rank, at = _varint(data, at)
                for _ in range(min(rank, MOST_RANK)):
                    size, at = _varint(data, at)
                    length = min(length * min(size, 1 << 22), _HUGE)
                length = length if rank <= MOST_RANK else _HUGE
            status = GOING if length < _HUGE else DAMAGED
            left[depth], index[depth] = left[depth] - 1, index[depth] + 1
            depth += 1
            left[depth], index[depth] = length, -1
        elif fields[field, _BYTES]:
            at, left[depth] = at + left[depth] * fields[field, _BYTES], 0
        elif fields[field, _ROLE] == _SKIPPED:
            for _ in range(fields[field, _VARINTS]):
                at = _varint(data, at)[1]
            left[depth] -= 1
        elif max(index[depth - 2], index[depth - 1]) >= len(types):
            status = UNKNOWN_BIN
        else:
            first_a, bins_a, energies_a = types[index[depth - 2]]
            first_b, bins_b, energies_b = types[index[depth - 1]]
            row, tof_bins = windows[index[depth - 2], index[depth - 1]]
            row, timed = (row, np.int64(tof_bins > 1)) if fields[field, _ROLE] == _PROMPTS else (DELAYED, 0)
            from_ms = max(start - origin_ms, 0)
            length_ms = max(stop - origin_ms, 1) - from_ms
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
                out[place, 3] = np.uint64(from_ms) + (share * np.uint64(length_ms) >> np.uint64(32))
                count, todo = count + 1, todo - 1
            left[depth], status = todo, UNKNOWN_BIN if wrong else GOING
    state[_BATCH], state[_FIELD], state[_DEPTH], state[START_MS], state[STOP_MS] = batch, field, depth, start, stop
    state[OFFSET] += at
    state[NUMBER] += count
    return status, count, blocks[:noted].copy()
