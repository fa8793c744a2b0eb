"""PETSIRD, the vendors' common listmode format."""

from pathlib import Path

MAGIC = b"yardl"
VERSIONS = "0.8", "0.9", "0.10", "0.11", "0.12"  # that can be written; 0.7 can be read as well


def is_petsird(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
