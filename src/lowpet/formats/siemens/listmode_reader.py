"""Registers the mMR's listmode. Its data have no signature, so it is tried last."""

from lowpet.formats.listmode import ListmodeReader
from lowpet.formats.siemens.files import raw_files, read_petlink

ListmodeReader(lambda path, orientation: read_petlink(path, orientation=orientation), None, raw_files).register()
