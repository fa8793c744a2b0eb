"""A PETSIRD header's detection efficiencies as Pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowpet.formats.petsird.records import entry
from lowpet.runtime.errors import InputError
from lowpet.scanner.crystal_pairs import GEOMETRIC, NEVER, Pairs

MOST_MODULES, _MOST_TABLE_VALUES = 1 << 13, 1 << 30


@dataclass(frozen=True, eq=False)
class Layout:
    """How the file numbers things."""

    types: np.ndarray  # for each type of module: its first crystal, its detection bins and its energy bins
    windows: np.ndarray  # for each pair of types: its first row of the Timing, and its time-of-flight bins
    modules: np.ndarray  # how many of each type
    module: np.ndarray  # of each crystal

    def between(self, matrix: np.ndarray, a: int, b: int) -> np.ndarray:
        """The part of a (modules, modules) matrix that belongs to two types."""
        firsts = np.append(0, self.modules.cumsum())
        return matrix[firsts[a] : firsts[a + 1], firsts[b] : firsts[b + 1]]


def misfit(part: str) -> InputError:
    return InputError(f"its header's {part} do not fit its scanner, or are not valid numbers")


def _size(part: Any) -> int:
    return 0 if part is None else len(part)


def _are_valid(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) == 0 and values.max(initial=0) < np.inf)


def has_bin_efficiencies(stored: Any, layout: Layout) -> bool:
    return any(_size(entry(stored["detectionBinEfficiencies"], kind)) for kind in range(len(layout.types)))


def _by_crystal(stored: Any, layout: Layout) -> tuple[np.ndarray, list[np.ndarray]]:
    """Summed over the energy bins; and for each type, the mean share of each (place in a module, energy bin)."""
    crystal, shares = [], []
    for kind, (_, bins, energies) in enumerate(layout.types):
        values = entry(stored["detectionBinEfficiencies"], kind)
        values = values if _size(values) else np.ones(bins, np.float32)
        if len(values) != bins or not _are_valid(values):
            raise misfit("efficiencies")
        crystal.append(values.reshape(-1, energies).sum(axis=1))
        by_place = values.reshape(layout.modules[kind], -1, energies).sum(axis=0) + np.float32(1e-30)
        shares.append(by_place / by_place.sum(axis=1, keepdims=True))
    return np.concatenate(crystal).astype(np.float32), shares


def _groups(lut: Any, rows: int, columns: int, same_type: bool) -> np.ndarray:
    """The symmetry group of each pair of modules, or -1. Within one type, only the lower triangle is kept."""
    if len(lut) != rows:
        raise misfit("symmetry groups")
    groups = np.full((rows, columns), -1, np.int32)
    for number, row in enumerate(lut):
        if len(row) < (length := number + 1 if same_type else columns):
            raise misfit("symmetry groups")
        groups[number, :length] = row[:length].clip(-1, 1 << 30)
    return groups


def _orders(stored: Any, a: int, b: int) -> list[tuple[Any, Any, bool]]:
    """Where to look for two types with a >= b: the lookup table, the groups' tables, and whether they are transposed.

    Up to version 0.9 the lookup tables are arrays, and list a pair of modules in either order or in both.
    """
    luts, tables = stored["modulePairSGIDLUT"], stored["modulePairEfficienciesVectors"]
    orders = [(entry(luts, a, b), entry(tables, a, b), False)]
    if isinstance(reverse := entry(luts, b, a), np.ndarray):
        orders.append((reverse.T, entry(tables, b, a), True))
    return [order for order in orders if _size(order[0])]


class _Tables:
    """The module pairs' tables that are in use. They stay in the file until all are known, and are copied once."""

    def __init__(self, shares: list[np.ndarray]) -> None:
        self._shares, self._size = shares, 0
        self._tables: list[tuple[np.ndarray, int, int]] = []

    def starts(self, groups: np.ndarray, stored: Any, a: int, b: int, transposed: bool) -> np.ndarray | int:
        """Where the table of each of these groups will start in `joined`."""
        if not stored:
            return GEOMETRIC
        if groups.max(initial=0) >= len(stored):
            raise misfit("symmetry groups")
        starts = np.full(len(stored), GEOMETRIC, np.int32)
        for group in np.flatnonzero(np.bincount(groups)):
            if not _size(entry(table := stored[group]["values"], 0)):
                continue
            shape = self._shares[a].size, self._shares[b].size
            if not isinstance(table, np.ndarray) or (table := table.T if transposed else table).shape != shape:
                raise misfit("module-pair efficiencies")
            self._tables.append((table, a, b))
            starts[group], self._size = self._size, self._size + len(self._shares[a]) * len(self._shares[b])
            if self._size > _MOST_TABLE_VALUES:
                raise InputError(
                    f"its module pairs have more efficiencies than the limit, {_MOST_TABLE_VALUES:,}; convert it "
                    "with fewer symmetry groups"
                )
        return np.asarray(starts[groups])

    def joined(self) -> np.ndarray:
        """Energy bins are weighted by their shares."""
        values, at = np.empty(self._size, np.float32), 0
        for table, a, b in self._tables:
            first, second = self._shares[a], self._shares[b]
            if table.shape != (len(first), len(second)):
                table = np.einsum("iajb,ia,jb->ij", table.reshape(*first.shape, *second.shape), first, second)
            values[at : at + table.size], at = table.ravel(), at + table.size
        if not _are_valid(values):
            raise misfit("module-pair efficiencies")
        return values


def read_pairs(stored: Any, layout: Layout, crystals_mm: np.ndarray) -> Pairs:
    crystal, shares = _by_crystal(stored, layout)
    orders = {(a, b): _orders(stored, a, b) for a in range(len(shares)) for b in range(a + 1)}
    if not any(orders.values()):
        whole = np.zeros(len(crystals_mm), np.int32), np.array([0, len(crystals_mm)], np.int32)
        return Pairs(crystals_mm, crystal, *whole, np.full((1, 1), GEOMETRIC, np.int32), np.empty(0, np.float32))
    if (modules := layout.modules.sum()) > MOST_MODULES:
        raise InputError(f"its scanner has {modules:,} modules, and the limit is {MOST_MODULES:,}")

    start, tables = np.full((modules, modules), NEVER, np.int32), _Tables(shares)
    for (a, b), found in orders.items():
        part = layout.between(start, a, b)
        if not found:
            part[:] = GEOMETRIC
        for lut, stored_tables, transposed in found:
            groups = _groups(lut, part.shape[0], part.shape[1], a == b)
            new = (groups >= 0) & (part == NEVER)
            part[new] = tables.starts(groups[new], stored_tables, a, b, transposed)
    first = np.append(0, np.bincount(layout.module).cumsum()).astype(np.int32)
    return Pairs(crystals_mm, crystal, layout.module, first, start, tables.joined())
