"""PETSIRD 0.12, the vendors' common listmode format."""

from pathlib import Path

MAGIC = b"yardl"


def is_petsird(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
