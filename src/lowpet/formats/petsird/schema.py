"""The types that a file declares for itself, from the JSON in which yardl, PETSIRD's serializer, describes them."""

import json
from dataclasses import dataclass
from functools import cached_property
from operator import index
from typing import Any

from lowpet.runtime.errors import InputError

FIXED = {"bool": "?", "int8": "i1", "uint8": "u1", "float32": "<f4", "float64": "<f8"}  # with their NumPy types
SIGNED = {"int16", "int32", "int64", "date", "time", "datetime"}
VARINTS = SIGNED | {"uint16", "uint32", "uint64", "size"}

MOST_SCHEMA_BYTES = 1 << 18
MOST_RANK = 8
_MOST_TYPES, _MOST_DEPTH, _LONGEST = 20_000, 64, 1 << 16  # with each name replaced by its definition; a fixed length


@dataclass(frozen=True)
class Type:
    """Every value of any type takes at least one byte, so the work of reading is bounded by the file's size."""

    kind: str  # a primitive's name, or else record, union, optional, enum or array
    parts: tuple[Type, ...] = ()  # the fields or cases, or the one type inside
    names: tuple[str, ...] = ()  # of the fields, cases or symbols
    values: tuple[int, ...] = ()  # of the symbols
    shape: tuple[int | None, ...] | None = ()  # None where the data give the length or the rank. A list has rank 1.

    @property
    def item(self) -> Type:
        return self.parts[0]

    @cached_property
    def symbols(self) -> dict[int, str]:
        return dict(zip(self.values, self.names, strict=True))

    def __getitem__(self, name: str) -> Type:
        return self.parts[self.names.index(name)]


type _Scope = dict[str, tuple[Any, _Scope]]  # for each type parameter, its argument and the scope of that


class _Resolver:
    def __init__(self, definitions: list[Any]) -> None:
        self._definitions, self._count = {each["name"]: each for each in definitions}, 0

    def resolve(self, node: Any, scope: _Scope, depth: int) -> Type:
        self._count += 1
        if self._count > _MOST_TYPES or depth > _MOST_DEPTH:
            raise InputError(
                f"its schema unfolds to over {_MOST_TYPES:,} types or {_MOST_DEPTH} levels, which are the limits; "
                "it is damaged, so copy or convert it again"
            )

        def inner(part: Any) -> Type:
            return self.resolve(part, scope, depth + 1)

        match node:
            case str() if node in scope:
                return self.resolve(*scope[node], depth + 1)
            case str() if node in FIXED or node in VARINTS or node == "string":
                return Type(node)
            case str():
                return self._defined(node, [], depth + 1)
            case {"name": str(name), "typeArguments": list(arguments)}:
                return self._defined(name, [(each, scope) for each in arguments], depth + 1)
            case [None, case]:
                return Type("optional", (inner(case),))
            case [_, *_]:
                return Type("union", tuple(inner(each["type"]) for each in node), _names(node, "tag"))
            case {"vector": {"items": items} as vector}:
                return Type("array", (inner(items),), shape=_shape([vector]))
            case {"array": {"items": items} as array}:
                return Type("array", (inner(items),), shape=_shape(array.get("dimensions")))
        raise ValueError

    def _defined(self, name: str, arguments: list[tuple[Any, _Scope]], depth: int) -> Type:
        definition = self._definitions[name.rpartition(".")[2]]
        scope = dict(zip(definition.get("typeParameters", []), arguments, strict=True))
        self._count += len(scope) + len(definition.get("values", []))
        match definition:
            case {"fields": [_, *_] as fields}:
                parts = tuple(self.resolve(each["type"], scope, depth) for each in fields)
                return Type("record", parts, _names(fields, "name"))
            case {"values": list(values)} if (base := definition.get("base", "int32")) in VARINTS:
                numbers = tuple(index(each["value"]) for each in values)
                return Type("enum", (Type(base),), _names(values, "symbol"), numbers)
        return self.resolve(definition["type"], scope, depth)


def _names(entries: list[Any], key: str) -> tuple[str, ...]:
    names = tuple(each[key] for each in entries)
    if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise ValueError
    return names


def _shape(dimensions: Any) -> tuple[int | None, ...] | None:
    if dimensions is None:
        return None
    rank = dimensions if isinstance(dimensions, int) else len(dimensions)
    if not 0 < rank <= MOST_RANK:
        raise ValueError
    shape = (None,) * rank if isinstance(dimensions, int) else tuple(each.get("length") for each in dimensions)
    if not all(length is None or (type(length) is int and 0 < length <= _LONGEST) for length in shape):
        raise ValueError
    return shape


def parse_schema(text: bytes) -> Type:
    """As a record of `header`, and of `timeBlocks`, which is the type of one block."""
    try:
        match json.loads(text):
            case {
                "protocol": {
                    "name": "PETSIRD",
                    "sequence": [
                        {"name": "header", "type": header},
                        {"name": "timeBlocks", "type": {"stream": {"items": block}}},
                    ],
                },
                "types": list(definitions),
            }:
                resolver = _Resolver(definitions)
                parts = tuple(resolver.resolve(each, {}, 0) for each in (header, block))
                return Type("record", parts, ("header", "timeBlocks"))
    except InputError:
        raise
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError("its schema is damaged; copy or convert it again") from None
    raise InputError("is a yardl file, but its schema is not PETSIRD's; give a PET listmode file")
