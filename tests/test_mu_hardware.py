"""The mMR's own table and coil maps, and its gantry offset. The files are made up, after NiftyPET's conventions."""

import struct

import numpy as np
import pydicom
import pytest
from helpers import LISTMODE_KEYS, centred_grid, header_bytes, save, timed, write_scan
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from lowpet import Image
from lowpet.formats.mumap import read_mu_maps
from lowpet.recon.mu_check.patient import Parts
from lowpet.runtime.errors import InputError
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rings import MMR

HOME, ORIGIN, GANTRY = (1.5, 150.25, -1100.0), (0, 0, -1160), (0.75, -1.25, 0.5)
AFFINE, (X, Y, Z) = centred_grid((70, 70, 30), 5.0)


def csa(**entries):
    """A Siemens private header. Each entry has room for six values."""
    content = b"SV10\4\3\2\1" + struct.pack("<2I", len(entries), 77)
    for name, values in entries.items():
        content += struct.pack("<64si4s3i", name.encode() + b"\0 1.2345 ", 3, b"FD", 4, 6, 77)
        for text in [*(f"{value}\0".encode() for value in values), b"", b"", b""]:
            content += struct.pack("<4i", len(text), len(text), 77, len(text)) + text + bytes(-len(text) % 4)
    return content


def dicom_scan(folder, software="syngo MR E11", form="dcm", **entries):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": "1.3.12.2.1107.5.9.1", "SOPInstanceUID": generate_uid()})
    dataset.SoftwareVersions = software
    dataset.add_new(0x00291010, "OB", header_bytes(LISTMODE_KEYS))
    dataset.add_new(0x00291020 if "B18P" in software else 0x00291120, "OB", csa(**entries))
    dataset.save_as(path := folder / "raw.dcm", enforce_file_format=True)
    words = timed([], 1).tobytes()
    if form == "ptd":
        path.with_suffix(".ptd").write_bytes(words + path.read_bytes())
    path.with_suffix(".bf").write_bytes(words)
    return path.with_suffix(f".{form}")


def table(folder, **more):
    """One voxel, (3, 1, 4), of a map with voxels of 2 x 3 x 4 mm."""
    keys = {"!INTERFILE": "", "!name of data file": "table.v"} | more
    for n, (size, step, origin, offset) in enumerate([(6, 2, 2.5, 1.0), (5, 3, 4.0, 2.0), (7, 4, 1.5, 8.0)], 1):
        keys |= {f"matrix size[{n}]": size, f"scale factor (mm/pixel) [{n}]": step}
        keys |= {f"$umap origin (pixels) [{n}]": origin, f"$origin offset (mm) [{n}]": offset}
    values = np.zeros((7, 5, 6), "<f4")
    values[4, 1, 3] = 0.01
    values.tofile(folder / "table.v")
    (folder / "table.v.hdr").write_bytes(header_bytes(keys))
    return folder / "table.v.hdr"


def place_mm(volume):
    return volume.world_mm(np.argwhere(volume.data).mean(axis=0))


@pytest.mark.parametrize("form", ["dcm", "bf", "ptd", "interfile"])
def test_a_table_map_is_placed_in_the_patients_coordinates_wherever_the_bed_is(tmp_path, form):
    if form == "interfile":
        scan = write_scan(tmp_path, timed([], 1))
        path = table(tmp_path, GantryTableHomeOffset="{1.5, 150.25, -1100}", TablePositionOrigin="{0,0,-1160}")
    else:
        entries = {"GantryOffset": GANTRY, "TablePositionOrigin": ORIGIN, "GantryTableHomeOffset": HOME}
        scan, path = dicom_scan(tmp_path, form=form, **entries), table(tmp_path)
    (volume,) = read_mu_maps([path], scanner_to_ras("HFS", -19), scan)
    assert place_mm(volume) == pytest.approx([-(1 + 1 + 1.5), -(-9 + 2 + 150.25), 60 - 10 - 8])
    assert volume.facts == {"Hardware": True} and volume.data.max() == np.float32(0.01)


def test_a_table_map_that_cannot_be_placed_is_refused(tmp_path):
    scan = dicom_scan(tmp_path, TablePositionOrigin=ORIGIN)
    with pytest.raises(InputError, match="GantryTableHomeOffset is not known"):
        read_mu_maps([table(tmp_path)], scanner_to_ras("HFS"), scan)
    with pytest.raises(InputError, match="three numbers"):
        read_mu_maps([table(tmp_path, GantryTableHomeOffset="{1, nan, 2}")], scanner_to_ras("HFS"), scan)
    with pytest.raises(InputError, match="HFS"):
        read_mu_maps([table(tmp_path, GantryTableHomeOffset="{1, 2, 3}")], scanner_to_ras("FFS"), scan)


@pytest.mark.parametrize(("software", "sign"), [("syngo MR B20P", 1), ("syngo MR B18P", -1)])
def test_the_gantry_offset_moves_a_map_against_the_grid(tmp_path, software, sign):
    scan = dicom_scan(tmp_path, software, GantryOffset_Valid=(7, 7, 7), GantryOffset=GANTRY)
    path = save(tmp_path / "mu.nii", 0.096 * (np.hypot(X, Y) < 50), AFFINE)
    (volume,) = read_mu_maps([path], scanner_to_ras("HFS"), scan)
    assert place_mm(volume) == pytest.approx(-sign * np.multiply(GANTRY, (1, -1, -1)))
    assert volume.facts["GantryOffsetRAS"] == pytest.approx(place_mm(volume))


@given(radius_mm=st.floats(45, 110), thick_mm=st.floats(6, 30), gap_mm=st.floats(0, 20), together=st.booleans())
def test_a_table_is_told_from_the_patient_in_one_map_or_two(radius_mm, thick_mm, gap_mm, together):
    patient, top_mm = np.float32(0.096) * (np.hypot(X, Y) < radius_mm), radius_mm + gap_mm
    couch = np.float32(0.05) * (abs(X) < 170) * (top_mm < Y) * (top_mm + thick_mm > Y)
    maps = [patient + couch] if together else [couch, patient]
    parts = Parts.of([Image(each, AFFINE) for each in maps], MMR)
    assert parts.has_hardware and parts.repeated() is None and parts.of_patient == [False, True][together:]
    assert not Parts.of([Image(patient, AFFINE)], MMR).has_hardware
