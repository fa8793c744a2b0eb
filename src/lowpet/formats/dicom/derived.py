"""A denoised image as a series that is derived from its source, with the source's headers."""

from copy import deepcopy
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, dcmread
from pydicom.datadict import keyword_for_tag
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from lowpet import __version__
from lowpet.formats.dicom.attributes import Attributes, intact
from lowpet.formats.dicom.output import item, new_folder, quantised, slices_of
from lowpet.formats.dicom.reader import Series
from lowpet.formats.dicom.scaling import PHILIPS_ACTIVITY_FACTOR, PHILIPS_SUV_FACTOR, Rescale
from lowpet.formats.siemens.wrappers import quiet_pydicom
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError, about

# The ends of the keywords of attributes that describe the source's stored values.
_STALE = (
    "RescaleSlope",
    "RescaleIntercept",
    "PixelValue",
    "PixelValueInSeries",
    "PixelPaddingValue",
    "PixelPaddingRangeLimit",
    "IconImageSequence",
    "ModalityLUTSequence",
    "VOILUTSequence",
    "RealWorldValueMappingSequence",
    "PixelValueTransformationSequence",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "DigitalSignaturesSequence",
)
# Where a multi-frame file that was converted from single slices keeps their other attributes.
_CONVERTED = "UnassignedSharedConvertedAttributesSequence", "UnassignedPerFrameConvertedAttributesSequence"
_PHILIPS_RESCALE = 0x2005100D, 0x2005100E, 0x2005140F  # private copies of the slope and intercept


def write_derived_series(image: Image, source: Path, folder: Path, method_name: str) -> None:
    """A new series in the source's study, with its headers, and so with its patient's details. `folder` is new.

    `image` has the grid and units that `read_series` gives for `source`. Each of the source's files gives one.
    """
    with quiet_pydicom():
        with about(source):
            series = Series.open(source)
            stack, units = series.stack, series.facts.get("Units")
            shape = (*image.data.shape, 1)[:4]
            if shape != stack.shape or not np.allclose(image.affine, stack.affine, atol=1e-3):
                raise InputError("the image is not on this series' grid; give the series that it was made from")
            if image.facts.get("Units", units) != units:
                raise InputError(f"is in {units}, and the image in {image.facts['Units']}; give it in the same units")
        planes, series_uid, concatenation_uid = list(slices_of(image.data)), generate_uid(), generate_uid()
        with new_folder(folder) as partial, about(source):
            for number, parts in enumerate(stack.by_file(), 1):
                places = [place for place, part in sorted(parts, key=lambda pair: pair[1].index)]
                file = parts[0][1].file
                with intact(file):
                    dataset = _little_endian(dcmread(file, stop_before_pixels=True))
                    if len(places) != int(dataset.get("NumberOfFrames") or 1):
                        raise InputError(f"{file.name} repeats some frames of another file; keep one of the two")
                    _mark(dataset, series_uid, method_name)
                    values = [planes[place] / series.gains[place] for place in places]
                    _store(dataset, values, [series.rescales[place] for place in places])
                    if "ConcatenationUID" in dataset:
                        dataset.ConcatenationUID = concatenation_uid
                dataset.save_as(partial / f"{number:06}.dcm", enforce_file_format=True)


def _little_endian(source: Dataset) -> Dataset:
    """The header for uncompressed, little-endian values."""
    syntax, dataset = source.file_meta.TransferSyntaxUID, source
    if not syntax.is_little_endian:
        source.walk(_drop_undecoded)
        dataset = Dataset(dict(source.items()))
    dataset.file_meta, dataset.preamble = FileMetaDataset(), None
    dataset.file_meta.TransferSyntaxUID = syntax if syntax.is_implicit_VR else ExplicitVRLittleEndian
    return dataset


def _drop_undecoded(parent: Dataset, element: DataElement) -> None:
    """Walking decodes each element but these, which would keep the old byte order."""
    if element.VR in ("OW", "OF", "OD", "OL", "OV", "UN"):
        del parent[element.tag]


def _mark(dataset: Dataset, series_uid: str, method_name: str) -> None:
    old = Attributes((dataset,))
    origin = item(ReferencedSOPClassUID=old.text("SOPClassUID"), ReferencedSOPInstanceUID=old.text("SOPInstanceUID"))
    source_uid, dataset.SeriesInstanceUID = old.text("SeriesInstanceUID"), series_uid
    dataset.SeriesNumber = int(old.number("SeriesNumber") or 0) % 1_000_000 + 1000
    dataset.SeriesDescription = f"{old.text('SeriesDescription')[:24]} {method_name}, research only".strip()[:64]
    dataset.ImageType = ["DERIVED", "PRIMARY", *old.texts("ImageType")[2:]]  # PET allows no other second value
    description = f"Denoised with {method_name} by lowpet {__version__}. For research use only."
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        dataset.SourceImageSequence, dataset.DerivationDescription = [origin], description
        return
    for groups in _functional_groups(dataset):
        groups.pop("DerivationImageSequence", None)
        for group in (element.value[0] for element in groups if element.VR == "SQ" and element.value):
            if "FrameType" in group:
                group.FrameType = ["DERIVED", *group.FrameType[1:]]
    series = item(SeriesInstanceUID=source_uid, ReferencedSOPSequence=[deepcopy(origin)])
    dataset.SourceImageEvidenceSequence = [
        item(StudyInstanceUID=old.text("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    ]
    origin.PurposeOfReferenceCodeSequence = [_code("121322", "Source image for image processing operation")]
    derivation = item(
        DerivationDescription=description,
        DerivationCodeSequence=[_code("113087", "Smoothing")],
        SourceImageSequence=[origin],
    )
    dataset.SharedFunctionalGroupsSequence = dataset.get("SharedFunctionalGroupsSequence") or [Dataset()]
    dataset.SharedFunctionalGroupsSequence[0].DerivationImageSequence = [derivation]


def _code(value: str, meaning: str) -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _functional_groups(dataset: Dataset) -> list[Dataset]:
    return [
        *(dataset.get("SharedFunctionalGroupsSequence") or []),
        *dataset.get("PerFrameFunctionalGroupsSequence", []),
    ]


def _store(dataset: Dataset, values: list[np.ndarray], rescales: list[Rescale]) -> None:
    """Replace the pixels, the instance's UID, and all that says what the stored values mean."""
    old, frames = Attributes((dataset,)), dataset.get("PerFrameFunctionalGroupsSequence")
    stale = [*_PHILIPS_RESCALE] if old.made_by("Philips", 0x20050010) else []
    if rescales[0].units != "CNTS" and old.made_by("Philips", 0x70530010):  # they then apply to the stored values
        stale += [PHILIPS_SUV_FACTOR, PHILIPS_ACTIVITY_FACTOR]
    holders = [dataset, *_functional_groups(dataset)]
    holders += [copied for groups in holders for key in _CONVERTED for copied in groups.get(key) or []]
    for holder in holders:
        for tag in [tag for tag in holder.keys() if tag in stale or keyword_for_tag(tag).endswith(_STALE)]:  # noqa: SIM118
            del holder[tag]
    stored, slopes = zip(*map(quantised, values), strict=True)
    dataset.set_pixel_data(np.stack(stored) if frames else stored[0], "MONOCHROME2", 16)
    if not frames:
        dataset.RescaleSlope, dataset.RescaleIntercept = slopes[0], "0"
    for groups, slope, rescale in zip(frames or [], slopes, rescales, strict=False):
        kind = "HU" if old.text("Modality") == "CT" else "US" if rescale.mapping else rescale.units or "US"
        groups.PixelValueTransformationSequence = [item(RescaleSlope=slope, RescaleIntercept="0", RescaleType=kind)]
    for holder, slope, rescale in zip(frames or [dataset], slopes, rescales, strict=True):
        if rescale.mapping:  # nothing else states the units
            mapping = item(RealWorldValueSlope=float(slope), RealWorldValueIntercept=0.0, LUTLabel="lowpet")
            mapping.LUTExplanation = "Stored values to the units of the source"
            mapping.MeasurementUnitsCodeSequence = deepcopy(rescale.mapping.get("MeasurementUnitsCodeSequence"))
            mapping.add_new("RealWorldValueFirstValueMapped", "SS", -32768)
            mapping.add_new("RealWorldValueLastValueMapped", "SS", 32767)
            holder.RealWorldValueMappingSequence = [mapping]
