"""The attributes of one slice, whether it has a file of its own or is a frame of an enhanced multi-frame file."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.multival import MultiValue

from lowpet.runtime.errors import InputError

# Functional groups that list alternatives or other images, so that their items are not attributes of the frame.
_LISTS = {
    tag_for_keyword(keyword)
    for keyword in ("RealWorldValueMappingSequence", "ReferencedImageSequence", "DerivationImageSequence")
}


@contextmanager
def intact(file: Path) -> Iterator[None]:
    """Turn whatever pydicom raises about this file into a message that names it."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # pydicom has many kinds, and their texts can quote the file's contents
        raise damaged(file, type(error).__name__) from None


def damaged(file: Path, sign: str) -> InputError:
    return InputError(
        f"{file.name} is damaged or cut off ({sign}); copy or export it again, or move it away if it is no slice"
    )


@dataclass(frozen=True, eq=False)
class Attributes:
    """Values from the first of several data sets that has them. One that is empty or malformed counts as absent."""

    datasets: tuple[Dataset, ...]

    def get(self, key: str | int) -> Any:
        tag = tag_for_keyword(key) if isinstance(key, str) else key
        assert tag is not None, key
        for dataset in self.datasets:
            if tag in dataset.keys():  # noqa: SIM118 (several times as fast)
                try:
                    value = dataset[tag].value
                except Exception:  # such as a number with a decimal comma
                    value = dataset.get_item(tag, keep_deferred=True).value
                if isinstance(value, bytes):  # that, or a private attribute in a file without types
                    value = value.decode("latin-1").strip("\0 ")
                if value is not None and value != "":
                    return value
        return None

    def texts(self, key: str | int) -> list[str]:
        value = self.get(key)
        values = [] if value is None else value if isinstance(value, MultiValue | list) else str(value).split("\\")
        return [str(each).strip() for each in values]

    def text(self, key: str | int) -> str:
        return " ".join(self.texts(key))

    def numbers(self, key: str | int) -> list[float]:
        try:
            values = [float(text.replace(",", ".")) for text in self.texts(key)]
        except ValueError:
            return []
        return values if all(map(math.isfinite, values)) else []

    def number(self, key: str | int) -> float | None:
        return next(iter(self.numbers(key)), None)

    def positive(self, key: str | int) -> float | None:
        return value if (value := self.number(key)) and value > 0 else None

    def items(self, key: str) -> list[Attributes]:
        return [Attributes((item,)) for item in self.get(key) or [] if isinstance(item, Dataset)]

    def made_by(self, vendor: str, creator_tag: int) -> bool:
        """Whether a block of private attributes is this vendor's. Some exports drop the block's creator."""
        return bool(re.match(vendor, self.text(creator_tag) or self.text("Manufacturer"), re.IGNORECASE))


@dataclass(frozen=True, eq=False)
class Slice(Attributes):
    file: Path
    index: int  # among the file's frames

    @property
    def header(self) -> Dataset:
        """Of the whole file."""
        return self.datasets[-1]


def slices_in(file: Path, header: Dataset) -> list[Slice]:
    """A frame's attributes are those of its own functional groups, then of the shared ones, then of the file."""
    with intact(file):
        count, frames = int(header.get("NumberOfFrames") or 1), header.get("PerFrameFunctionalGroupsSequence")
        if count > 1 and not frames:
            raise InputError(f"{file.name} has {count} frames and no position for each; export it as single slices")
        if frames and len(frames) != count:
            raise damaged(file, f"it describes {len(frames)} of its {count} frames")
        shared = [part for groups in header.get("SharedFunctionalGroupsSequence") or [] for part in _opened(groups)]
        own = map(_opened, frames) if frames else [[]]
        return [Slice((*parts, *shared, header), file, index) for index, parts in enumerate(own)]


def _opened(groups: Dataset) -> list[Dataset]:
    tags = [tag for tag in groups.keys() if not tag.is_private and tag not in _LISTS]  # noqa: SIM118 (not its elements)
    return [groups, *(groups[tag].value[0] for tag in tags if groups[tag].VR == "SQ" and groups[tag].value)]
