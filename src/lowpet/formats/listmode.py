"""The readers of listmode. A format registers its own, in its folder's listmode_reader.py or from another package."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from lowpet.acquisition.listmode import Listmode


@dataclass(frozen=True)
class ListmodeReader:
    read: Callable[[Path, str | None], Listmode]  # with an orientation in place of the file's
    recognises: Callable[[Path], bool] | None  # at a glance; None takes whatever no other reader does
    files: Callable[[Path], list[Path]] = lambda path: [path]  # all that it reads

    def register(self) -> None:
        _READERS.insert(0 if self.recognises else len(_READERS), self)


_READERS: list[ListmodeReader] = []


@cache
def _readers() -> list[ListmodeReader]:
    for file in sorted(Path(__file__).parent.glob("*/listmode_reader.py")):
        import_module(f"{__package__}.{file.parent.name}.{file.stem}")
    for entry in entry_points(group="lowpet.listmode"):
        entry.load()
    return _READERS


def reader_for(path: Path) -> ListmodeReader:
    return next(reader for reader in _readers() if reader.recognises is None or reader.recognises(path))


def listmode_files(path: Path) -> list[Path]:
    return reader_for(path).files(path)
