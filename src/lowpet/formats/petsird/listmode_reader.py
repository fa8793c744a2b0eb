"""Registers PETSIRD."""

from lowpet.formats.listmode import ListmodeReader
from lowpet.formats.petsird import is_petsird
lazy from lowpet.formats.petsird.reader import read_petsird

ListmodeReader(lambda path, orientation: read_petsird(path, orientation=orientation), is_petsird).register()
