"""DICOM image series, in and out."""

from lowpet.formats.dicom.derived import write_derived_series
from lowpet.formats.dicom.reader import read_series
from lowpet.formats.dicom.writer import check_destination, write_series

__all__ = ["check_destination", "read_series", "write_derived_series", "write_series"]
