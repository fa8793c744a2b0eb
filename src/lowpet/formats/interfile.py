"""Interfile headers: `key := value` lines."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path, PureWindowsPath

from lowpet.runtime.errors import InputError

MOST_HEADER_BYTES = 1 << 20
_SMALLEST, _LARGEST = 1e-30, 1e15
_UNIT = re.compile(r"\([^()]*\)")


def _normal(key: str) -> str:
    """Files differ in case, spacing and the leading mark of a key, and a time's zone is written in its key."""
    return re.sub(r"[\s!%]", "", _UNIT.sub("", key)).lower()


@dataclass(frozen=True)
class Header:
    """Values by key, whose case, spacing and bracketed unit do not matter. An empty value counts as missing."""

    path: Path
    lines: dict[str, list[tuple[str, str]]]

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Header:
        lines: dict[str, list[tuple[str, str]]] = {}
        for line in content.decode("utf-8-sig", "replace").replace("\0", "").splitlines():
            key, _, value = line.partition(":=")
            if value.strip() and not key.lstrip().startswith(";"):
                lines.setdefault(_normal(key), []).append((key, value.strip()))
        return cls(path, lines)

    @classmethod
    def read(cls, path: Path) -> Header | None:
        """None if the file is not an Interfile header."""
        with path.open("rb") as file:
            content = file.read(MOST_HEADER_BYTES + 1)
        if not re.search(rb"interfile\s*:=", content[:1024], re.IGNORECASE) or content[128:132] == b"DICM":
            return None
        if len(content) > MOST_HEADER_BYTES:
            raise InputError(f"{path}: a header may have at most {MOST_HEADER_BYTES:,} bytes")
        return cls.parse(content, path)

    def text(self, *spellings: str) -> str | None:
        values = {value for key in spellings for _, value in self.lines.get(_normal(key), [])}
        if len(values) > 1:
            raise self.error(spellings[0], f"is given as both {' and '.join(map(repr, sorted(values)))}; keep one")
        return values.pop() if values else None

    def number(self, *spellings: str) -> float | None:
        if (text := self.text(*spellings)) is None:
            return None
        try:
            if (value := float(text)) == 0 or _SMALLEST < abs(value) < _LARGEST:
                return value
        except ValueError:
            pass
        raise self.error(
            spellings[0], f"is {text[:80]!r}; write a plain number, below 1e15 and with a point for decimals"
        )

    def triple(self, key: str) -> list[float] | None:
        """A list of three numbers, written {x, y, z}."""
        if (text := self.text(key)) is None:
            return None
        try:
            if len(values := [float(part) for part in text.strip("{}").split(",")]) == 3 and all(
                abs(value) < _LARGEST for value in values
            ):
                return values
        except ValueError:
            pass
        raise self.error(key, f"is {text[:80]!r}; write three numbers as {{x, y, z}}")

    def positive(self, *spellings: str) -> float | None:
        """Scanners write 0 for what they do not know."""
        if (value := self.number(*spellings)) is not None and value < 0:
            raise self.error(spellings[0], f"is {value:g}; it cannot be negative")
        return value or None

    def required(self, *spellings: str) -> float:
        if (value := self.positive(*spellings)) is None:
            raise self.error(spellings[0], "is missing or 0")
        return value

    def expect(self, key: str, wanted: float, reason: str) -> None:
        """Refuse a value other than this one."""
        if (found := self.number(key)) not in (None, wanted):
            raise self.error(key, f"is {found:g}, not {wanted:g}; {reason}")

    def moment(self, name: str) -> datetime | None:
        """The date and time under '<name> date' and '<name> time', in GMT."""
        date, time = self.text(f"{name} date"), self.text(f"{name} time")
        if date is None or time is None:
            return None
        zone = re.search(r"GMT\s*([+-])(\d\d?):(\d\d)", self.lines[_normal(f"{name} time")][0][0], re.IGNORECASE)
        ahead = int(zone[1] + "1") * timedelta(hours=int(zone[2]), minutes=int(zone[3])) if zone else timedelta()
        try:
            text = re.sub(r"[-/.]", ":", date) + " " + time.partition(".")[0]
            return datetime.strptime(text, "%Y:%m:%d %H:%M:%S") - ahead
        except ValueError, OverflowError:
            raise self.error(f"{name} date", f"or '{name} time' is not written as yyyy:mm:dd and hh:mm:ss") from None

    def data_file(self) -> Path:
        """Relative to the header. A scanner may write a path of its own, of which only the name still holds."""
        if (name := self.text("name of data file")) is None:
            raise self.error("name of data file", "is missing")
        for candidate in (self.path.parent / name, self.path.parent / PureWindowsPath(name).name):
            if candidate.is_file():
                return candidate
        raise self.error("name of data file", f"is {name!r}, which is not beside the header; copy it there")

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: '{key}' {problem}")
