"""Values of a schema's types in yardl's binary encoding.

A record is a dict, a union is its case's name and value, an enum is its symbol, and an absent optional is None.
Numbers in a list or an array are a NumPy array, and so are lists of floats that are all of one length. Floats are not
copied: they stay views of the file.
"""

from math import prod
from typing import Any

import numpy as np
from numba import njit

from lowpet.formats.petsird.schema import FIXED, MOST_RANK, SIGNED, VARINTS, Type
from lowpet.runtime.errors import InputError

MOST_RECORD_BYTES = 8 << 30
MOST_VALUES, MOST_INTEGERS = 3_000_000, 70_000_000  # in a record. A table of numbers is one value.
_LONGEST_TEXT = 1 << 16  # the rest is skipped


class CutOff(InputError):
    def __init__(self, where: str) -> None:
        super().__init__(f"is cut off {where}; copy or convert it again")


@njit(cache=True)
def _varints(data: np.ndarray, at: int, signed: bool, out: np.ndarray) -> int:
    """Returns where they end, or -1 if the data end first."""
    for n in range(len(out)):
        value: Any = 0
        for shift in range(0, 70, 7):
            if at >= len(data):
                return -1
            value, at = value | (np.int64(data[at]) & 0x7F) << shift, at + 1
            if data[at - 1] < 0x80:
                break
        out[n] = (value >> 1) ^ -(value & 1) if signed else value
    return at


class _Source:
    """Raises EOFError at the data's end, OverflowError past a limit, and ValueError or IndexError for nonsense."""

    def __init__(self, data: np.ndarray, offset: int) -> None:
        self._data = np.asarray(data[: offset + MOST_RECORD_BYTES])
        self._bytes, self.offset = self._data.data, offset
        self._values_left, self._integers_left = MOST_VALUES, MOST_INTEGERS

    def read(self, declared: Type) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise OverflowError
        match declared.kind:
            case "record":
                return {name: self.read(part) for name, part in zip(declared.names, declared.parts, strict=True)}
            case "array":
                return self._array(declared)
            case "optional":
                return self.read(declared.parts[case - 1]) if (case := self._bytes[self._skip(1)]) else None
            case "union":
                case = self._bytes[self._skip(1)]
                return declared.names[case], self.read(declared.parts[case])
            case "enum":
                value = self.read(declared.item)
                return declared.symbols.get(value, value)
            case "string":
                start = self._skip(self._varint())
                return str(self._bytes[start : self.offset][:_LONGEST_TEXT], "utf-8", "replace")
            case kind if kind in FIXED:
                return self._view(kind, ()).item()
        value = self._varint()
        return (value >> 1) ^ -(value & 1) if declared.kind in SIGNED else value

    def _skip(self, count: int) -> int:
        """Returns where those bytes start."""
        if count > MOST_RECORD_BYTES:
            raise ValueError
        if self.offset + count > len(self._bytes):
            raise EOFError
        self.offset += count
        return self.offset - count

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._bytes[self._skip(1)]) & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError

    def _view(self, kind: str, shape: tuple[int, ...]) -> np.ndarray:
        dtype = np.dtype(FIXED[kind])
        return np.ndarray(shape, dtype, self._data, self._skip(prod(shape) * dtype.itemsize))

    def _array(self, declared: Type) -> Any:
        """Arrays of anything but numbers come as a flat list."""
        item, lengths = declared.item, declared.shape
        if lengths is None:
            if (rank := self._varint()) > MOST_RANK:
                raise ValueError
            lengths = (None,) * rank
        shape = tuple(length or self._varint() for length in lengths)
        if not (count := prod(shape)):
            shape = (0,) * len(shape)
        if item.kind in FIXED:
            return self._view(item.kind, shape)
        self.offset = self._skip(count)  # each item takes a byte or more
        if item.kind in VARINTS:
            return self._integers(count, item.kind in SIGNED).reshape(shape)
        if count and item.shape == (None,) and item.item.kind in FIXED and (table := self._table(count, item)).size:
            return table
        if count > self._values_left:
            raise OverflowError
        return [self.read(item) for _ in range(count)]

    def _integers(self, count: int, signed: bool) -> np.ndarray:
        self._integers_left -= count
        if self._integers_left < 0:
            raise OverflowError
        self.offset = _varints(self._data, self.offset, signed, out := np.empty(count, np.int64))
        if self.offset < 0:
            raise EOFError
        return out

    def _table(self, rows: int, row: Type) -> np.ndarray:
        """These lists as one array. If their lengths differ it is empty, and nothing has been read."""
        start, columns, dtype = self.offset, self._varint(), np.dtype(FIXED[row.item.kind])
        prefix, self.offset = self.offset - start, start
        width = prefix + columns * dtype.itemsize
        raw = self._data[start : start + rows * width]
        if not columns or len(raw) < rows * width or (raw.reshape(rows, -1)[:, :prefix] != raw[:prefix]).any():
            return np.empty(0)
        self.offset += len(raw)
        return np.ndarray((rows, columns), dtype, raw, prefix, (width, dtype.itemsize))


def read_record(declared: Type, data: np.ndarray, offset: int, name: str) -> tuple[Any, int]:
    """The value at this place in a file's bytes, and where it ends."""
    source = _Source(data, offset)
    try:
        return source.read(declared), source.offset
    except EOFError:
        if len(data) <= offset + MOST_RECORD_BYTES:
            raise CutOff(f"in its {name}") from None
        limit = f"{MOST_RECORD_BYTES >> 30} GiB"
    except OverflowError:
        limit = f"{MOST_VALUES:,} entries and {MOST_INTEGERS:,} whole numbers"
    except ValueError, IndexError:
        raise InputError(f"its {name} is damaged; copy or convert it again") from None
    raise InputError(f"its {name} is damaged, or over the limit of {limit}; copy or convert it again")


def entry(nested: Any, *indices: Any) -> Any:
    """None if the lists are absent or too short for it: that is how the format leaves a part out."""
    for index in indices:
        nested = nested[index] if nested is not None and index < len(nested) else None
    return nested


def _varint_bytes(value: int, signed: bool = False) -> bytes:
    value, out = (value << 1) ^ (value >> 63) if signed else value, bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def _array_bytes(declared: Type, value: Any) -> bytes:
    item, lengths = declared.item, declared.shape
    assert lengths is not None
    if value is None:
        value = np.zeros([length or 0 for length in lengths])
    shape = np.shape(value) if len(lengths) > 1 else (len(value),)
    start = b"".join(_varint_bytes(size) for size, fixed in zip(shape, lengths, strict=True) if not fixed)
    if item.kind in FIXED:
        return start + np.asarray(value, FIXED[item.kind]).tobytes()
    if item.kind in VARINTS:
        numbers = np.ravel(value).tolist()
        coded = {number: record_bytes(item, number) for number in set(numbers)}
        return start + b"".join(map(coded.__getitem__, numbers))
    return start + b"".join(record_bytes(item, each) for each in value)


def record_bytes(declared: Type, value: Any) -> bytes:
    """Fields that the type lacks are left out, and those that the value lacks are zero or empty.

    So one dict can serve several versions.
    """
    match declared.kind:
        case "record":
            fields = zip(declared.names, declared.parts, strict=True)
            return b"".join(record_bytes(part, (value or {}).get(name)) for name, part in fields)
        case "array":
            return _array_bytes(declared, value)
        case "optional":
            return b"\0" if value is None else b"\1" + record_bytes(declared.item, value)
        case "union":
            return bytes([declared.names.index(value[0])]) + record_bytes(declared[value[0]], value[1])
        case "enum":
            return record_bytes(declared.item, value and declared.values[declared.names.index(value)])
        case "string":
            return _varint_bytes(len(text := (value or "").encode())) + text
        case kind if kind in FIXED:
            return np.array(value or 0, FIXED[kind]).tobytes()
    return _varint_bytes(int(value or 0), declared.kind in SIGNED)
