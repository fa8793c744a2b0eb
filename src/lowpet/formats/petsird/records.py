"""Reading and writing single records with the petsird package's serializers.

Its own streams do not say where a record ends, and it makes a Python object of every number in a table. So it is given
a stream and serializers for tables here; these follow the private layout of version 0.12.
"""

import io
import struct
from typing import Any

import numpy as np
from petsird import PETSIRDWriterBase, _binary

from lowpet.formats.petsird import MAGIC
from lowpet.runtime.errors import InputError

MOST_RECORD_BYTES = 1 << 30
_MOST_ITEMS = 1 << 20  # in a list that does not hold numbers


class CutOff(InputError):
    def __init__(self, where: str) -> None:
        super().__init__(f"is cut off {where}; copy or convert it again")


class _Source(_binary.CodedInputStream):
    def __init__(self, data: np.ndarray, offset: int) -> None:
        self._buffer = self._view = data[: offset + MOST_RECORD_BYTES].data
        self._offset, self._last_read_count = offset, len(self._view)

    def _fill_buffer(self, min_count: int = 0) -> None:
        raise EOFError

    def read_unsigned_varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self.read_byte()) & 0x7F) << shift
            if byte < 0x80:
                return value
        raise OverflowError

    def read_view(self, count: int) -> memoryview:
        if count > MOST_RECORD_BYTES:
            raise OverflowError
        if count > self._last_read_count - self._offset:
            raise EOFError
        self._offset += count
        return self._view[self._offset - count : self._offset]

    def read_bytearray(self, count: int) -> bytearray:
        return bytearray(self.read_view(count))


class _List(_binary.VectorSerializer):
    def read(self, stream: Any) -> Any:
        if (length := stream.read_unsigned_varint()) > _MOST_ITEMS:
            raise OverflowError
        return [self._element_serializer.read(stream) for _ in range(length)]


class _Floats(_binary.VectorSerializer):
    def read(self, stream: Any) -> Any:
        return np.frombuffer(stream.read_view(4 * stream.read_unsigned_varint()), "<f4")

    def write(self, stream: Any, value: Any) -> None:
        stream.write_unsigned_varint(len(value))
        stream.write_bytes(np.asarray(value, "<f4").tobytes())


class _Table(_binary.VectorSerializer):
    """Rows of one length."""

    def read(self, stream: Any) -> Any:
        rows, start = stream.read_unsigned_varint(), stream._offset
        columns = stream.read_unsigned_varint() if rows else 0
        prefix, stream._offset = stream._offset - start, start
        raw = np.frombuffer(stream.read_view(rows * (prefix + 4 * columns)), np.uint8).reshape(
            rows, prefix + 4 * columns
        )
        if (raw[:, :prefix] != raw[:1, :prefix]).any():
            raise ValueError
        return raw[:, prefix:].copy().view("<f4")


def _quick(serializer: Any, field: str = "") -> Any:
    if isinstance(serializer, _binary.RecordSerializer):
        serializer._field_serializers = [(name, _quick(each, name)) for name, each in serializer._field_serializers]
    elif isinstance(serializer, _binary.DynamicNDArraySerializer):
        serializer.element_serializer = _quick(serializer.element_serializer)
        serializer.element_serializer.read_numpy = serializer.element_serializer.read
    elif isinstance(serializer, _binary.VectorSerializer):
        item = _quick(serializer._element_serializer)
        return (_Floats if item is _binary.float32_serializer else _Table if field == "values" else _List)(item)
    return serializer


def read_record(serializer: Any, data: np.ndarray, offset: int, name: str) -> tuple[Any, int]:
    """The record at this place in a file's bytes, and where it ends."""
    source = _Source(data, offset)
    try:
        return _quick(serializer).read(source), source._offset
    except EOFError:
        if len(data) > offset + MOST_RECORD_BYTES:
            raise InputError(f"its {name} is over the limit of {MOST_RECORD_BYTES >> 30} GiB") from None
        raise CutOff(f"in its {name}") from None
    except ValueError, OverflowError, IndexError, MemoryError, struct.error:
        raise InputError(f"its {name} is damaged; copy or convert it again") from None


def record_bytes(serializer: Any, record: Any) -> bytes:
    stream = _binary.CodedOutputStream(out := io.BytesIO())
    _quick(serializer).write(stream, record)
    stream.flush()
    return out.getvalue()


def preamble() -> bytes:
    """What every file of this version starts with."""
    version = struct.pack("<i", _binary.CURRENT_BINARY_FORMAT_VERSION)
    return MAGIC + version + record_bytes(_binary.string_serializer, PETSIRDWriterBase.schema)


def after_preamble(data: np.ndarray) -> int:
    wanted = preamble()
    if not wanted.startswith(data[: len(wanted)].tobytes()):
        raise InputError(
            "has another version of the PETSIRD schema than 0.12, the one lowpet reads; convert it to that"
        )
    if len(data) < len(wanted):
        raise CutOff("in its schema")
    return len(wanted)
