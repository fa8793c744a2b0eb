"""The DICOM series that lowpet writes."""

import numpy as np
import pydicom
from helpers import lowpet, refused

from lowpet.formats.images import read_image


def test_a_denoised_series_goes_back_to_dicom_as_derived(data, tmp_path):
    source, out = data / "pet-t1-sarcoma/pet_dicom", ("--set", "fwhm_mm=8", "-o", tmp_path / "o.nii")
    lowpet("denoise", source, *out, "--dicom", tmp_path / "new")
    nifti, series = read_image(tmp_path / "o.nii"), read_image(tmp_path / "new")
    assert series.same_grid(nifti) and series.facts["Units"] == "g/mL"
    np.testing.assert_allclose(series.data, nifti.data, atol=2e-5 * nifti.data.max())
    old = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, source.glob("*.dcm"))}
    new = list(map(pydicom.dcmread, (tmp_path / "new").iterdir()))
    assert (
        len({each.SOPInstanceUID for each in new} - set(old)) == len(old)
        and len({each.SeriesInstanceUID for each in new}) == 1
    )
    for each in new:
        parent = old[each.SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert each.ImageType[0] == "DERIVED" and each.SeriesInstanceUID != parent.SeriesInstanceUID
        assert all(each[key] == parent[key] for key in ("StudyInstanceUID", "ImagePositionPatient", "PatientID"))
        assert each.file_meta.MediaStorageSOPInstanceUID == each.SOPInstanceUID
    assert "exists" in refused("denoise", source, *out, "--dicom", tmp_path / "new")
    assert "not a DICOM series" in refused(
        "denoise", data / "pet-t1-sarcoma/PET_image.nii.gz", *out, "--dicom", tmp_path / "x"
    )
