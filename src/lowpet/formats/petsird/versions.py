"""Which schemas lowpet understands.

A file is decoded by its own schema, but a schema gives layout and not meaning. So each field must have a name and a
type that it has in one of the releases. That also admits converters built between two releases.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from lowpet.formats.petsird import MAGIC
from lowpet.formats.petsird.records import CutOff, read_record, record_bytes
from lowpet.formats.petsird.schema import MOST_SCHEMA_BYTES, Type, parse_schema
from lowpet.runtime.errors import InputError

_SCHEMAS = Path(__file__).with_name("schemas")
_START = MAGIC + (1).to_bytes(4, "little")  # the version of yardl's encoding
type _Place = tuple[str, ...]  # the names of the fields that lead to a value


def schema_text(version: str) -> bytes:
    return (_SCHEMAS / f"{'0.9' if version == '0.8' else version}.json").read_bytes()


def preamble(version: str) -> bytes:
    """What every file of this version starts with."""
    return _START + record_bytes(Type("string"), schema_text(version).decode())


def _fields(declared: Type, place: _Place = ()) -> Iterator[tuple[_Place, tuple[object, ...], set[str]]]:
    """Each field's place, its type down to the next record or union, and the names in that."""
    form = []
    while declared.kind in ("optional", "array"):
        form.append((declared.kind, declared.shape))
        declared = declared.item
    names = () if declared.kind == "enum" else declared.names
    yield place, (*form, declared.kind), set(names)
    for name, part in zip(names, declared.parts, strict=False):
        yield from _fields(part, (*place, name))


@cache
def _released() -> dict[_Place, tuple[set[tuple[object, ...]], set[str]]]:
    """For each place: the types that it has had, and the names that it has always held."""
    known: dict[_Place, tuple[set[tuple[object, ...]], set[str]]] = {}
    for path in _SCHEMAS.glob("*.json"):
        for place, form, names in _fields(parse_schema(path.read_bytes())):
            forms, always = known.get(place, (set(), names))
            known[place] = forms | {form}, always & names
    return known


def _difference(schema: Type) -> str | None:
    """New text in the header, and anything new about the exam, cannot change what the counts mean."""
    for place, form, names in _fields(schema):
        if place in _released():
            forms, always = _released()[place]
            if form not in forms:
                return f"its '{place[-1]}' is of another type"
            if missing := always - names:
                return f"it lacks '{min(missing)}'"
        elif place[:2] != ("header", "exam") and (place[0], *form) != ("header", "string"):
            return f"it has an unknown {place[-1][:64]!r}"
    return None


def read_schema(data: np.ndarray) -> tuple[Type, int]:
    """The schema of the file with these bytes, and where its header starts."""
    if not _START.startswith(data[: len(_START)].tobytes()):
        raise InputError("is not in version 1 of yardl's encoding, as PETSIRD is; copy or convert it again")
    length, offset = read_record(Type("size"), data, len(_START), "schema")
    if length > MOST_SCHEMA_BYTES:
        raise InputError(
            f"its schema has {length:,} bytes, and the limit is {MOST_SCHEMA_BYTES:,}; copy or convert it again"
        )
    if offset + length > len(data):
        raise CutOff("in its schema")
    schema = parse_schema(data[offset : offset + length].tobytes())
    if difference := _difference(schema):
        raise InputError(
            f"is in another version of PETSIRD than 0.7 to 0.12, which lowpet reads: {difference}; convert the "
            "scanner's data again, with a release of the converter that uses one of those"
        )
    return schema, offset + length
