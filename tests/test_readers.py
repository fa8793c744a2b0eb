"""Files as scanners, editors and other programs save them."""

import json
import re

import nibabel as nib
import numpy as np
import pydicom
import pytest
from helpers import (
    LISTMODE_KEYS,
    NORM_KEYS,
    PROMPT,
    addresses,
    ball,
    centred_grid,
    header_bytes,
    lowpet,
    save,
    timed,
    write_norm,
    write_scan,
)
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, generate_uid

from lowpet import MMR, Image, InputError
from lowpet.api.scans import read_listmode
from lowpet.corrections.attenuation import MuMap
from lowpet.formats.images import read_image, write_image
from lowpet.formats.mumap import read_mu_map
from lowpet.formats.siemens.files import read_norm
from lowpet.image.resample import resample

WORDS = timed(addresses(ball((0, 0, 0), 9, 9000, np.random.default_rng(0)), np.random.default_rng(0)) + PROMPT, 1)
SECRET = "Zyxwvut"


def dicom(syntax=ExplicitVRLittleEndian, **values):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    identity = {"PatientName": SECRET, "PatientID": SECRET, "SeriesDescription": SECRET, "PatientWeight": 81}
    dataset.update(identity | {"SOPClassUID": "1.3.12.2.1107.5.9.1", "SOPInstanceUID": generate_uid()} | values)
    return dataset


def wrap(folder, form, keys, content):
    dataset, path = dicom(ImplicitVRLittleEndian if form == "single" else ExplicitVRLittleEndian), folder / "raw.dcm"
    header = header_bytes(keys | {"%comment": SECRET}) + bytes(5000)
    dataset.add_new(0x00291010, "OB", b"SV10\4\3\2\1" if form == "single" else header)
    if form == "single":
        dataset.add_new(0x00291110, "OB", header)
        dataset.add_new(0x7FE11010, "OB", content)
    dataset.save_as(path, enforce_file_format=True)
    if form in ("dcm", "bf"):
        path.with_suffix(".bf").write_bytes(content)
    if "ptd" in form:
        part = path.read_bytes()
        mark = len(part).to_bytes(4, "little") + b"LARGE_PET_LM_RAWDATA" if form == "ptd" else b""
        path.rename(path := folder / "raw.ptd").write_bytes(content + part + mark)
    return path.with_suffix(".bf") if form == "bf" else path


@pytest.mark.parametrize("form", ["dcm", "bf", "single", "ptd", "unmarked ptd"])
def test_wrapped_files_give_the_bare_data(tmp_path, form):
    scan = read_listmode(wrap(tmp_path, form, LISTMODE_KEYS, WORDS.tobytes()))
    np.testing.assert_array_equal(scan.words[:], WORDS)
    assert (scan.tracer.weight_kg, scan.tracer.injected_at_s) == (81, -3600)
    bare = read_norm(write_norm(tmp_path))
    np.testing.assert_array_equal(
        read_norm(wrap(tmp_path, form, NORM_KEYS, (tmp_path / "norm.n").read_bytes())).axial, bare.axial
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"\r\n", b"\r\r\n") + bytes(99),
        lambda text: b"\xef\xbb\xbf" + text.replace(b":=", b"  :=\t").replace(b"\r\n", b" \n\n"),
        lambda text: re.sub(rb"(?m)^[^\n]*?:=", lambda key: key[0].upper(), text).replace(b"HFS", b"hfs"),
        lambda text: b"; exported\n" + text.replace(b"2020:01:02", b"2020-01-02").replace(b"%", b""),
        lambda text: text.replace(b"scan.l", rb"D:\raw\scan.l") + b"%comment:=caf\xe9\r\n%comment:=two\r\n",
    ],
)
def test_header_spellings_give_the_same_scan(tmp_path, edit):
    clean = lowpet("info", header := write_scan(tmp_path, WORDS), "--json")
    header.write_bytes(edit(header.read_bytes()))
    assert lowpet("info", header, "--json") == clean


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"originating": 1104}, "'originating system' is 1104, not 2008"),
        ({"format": 64}, "is 64, not 32"),
        ({"axial": 11}, "'axial compression' is 11"),
        ({"name_space": "normalization header"}, "give the listmode file"),
        ({"halflife": "6586,2"}, "is '6586,2'; write a plain number"),
        ({"study_date": "01/02/2020"}, "yyyy:mm:dd"),
        ({"data_file": "gone.l"}, "'gone.l', which is not beside the header"),
    ],
)
def test_wrong_headers_name_the_key(tmp_path, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_listmode(write_scan(tmp_path, WORDS, **changes))


def test_cut_off_files(tmp_path, caplog):
    header, norm = write_scan(tmp_path, WORDS), write_norm(tmp_path)
    for name, size in {"scan.l": WORDS.nbytes // 2 | 1, "norm.n": 9000}.items():
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
    assert read_listmode(header).frame().duration_s == pytest.approx(0.5, abs=0.01) and "part of a word" in caplog.text
    with pytest.raises(InputError, match="9,000 bytes of norm, not 323,404"):
        read_norm(norm)
    ptd = wrap(tmp_path, "ptd", LISTMODE_KEYS, WORDS.tobytes())
    ptd.write_bytes(ptd.read_bytes()[:4000])
    with pytest.raises(InputError, match="cut off"):
        read_listmode(ptd)


def write_series(folder, values, slopes, modality="MR", skip=None):
    """values[i, j, k] lies at LPS (10 + 2 k, -20 + 3 i, 30 - 4 j): sagittal slices, stored in shuffled order."""
    folder.mkdir()
    series = generate_uid()
    for name, k in enumerate(np.random.default_rng(0).permutation(values.shape[2])):
        part = dicom(Modality=modality, SeriesInstanceUID=series, ImagePositionPatient=[10 + 2 * int(k), -20, 30])
        part.update({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "PixelSpacing": [4, 3]})
        part.set_pixel_data(np.round((values[..., k].T + 1024) / slopes[k]).astype(np.uint16), "MONOCHROME2", 16)
        part.update({"RescaleSlope": slopes[k], "RescaleIntercept": -1024})
        if k != skip:
            part.save_as(folder / f"IM{name}", enforce_file_format=True)
    return folder


def test_no_patient_detail_reaches_an_output(tmp_path, caplog):
    (source := tmp_path / SECRET).mkdir()
    affine, coordinates = centred_grid((16, 16, 16), 3.0)
    sphere = np.linalg.norm(coordinates, axis=0) < 15
    image = nib.Nifti1Image(sphere + np.float32(0.1), affine)
    image.header["descrip"] = SECRET
    nib.save(image, source / "pet.nii")
    (source / "pet.json").write_text(json.dumps({"PatientName": SECRET, "Units": "Bq/mL", "FrameDuration": [SECRET]}))
    mr = write_series(source / "mr", np.random.default_rng(0).random((14, 16, 9)) * 99, [1] * 9)
    raw, out = wrap(source, "single", LISTMODE_KEYS, WORDS.tobytes()), tmp_path / "out"
    printed = lowpet("info", raw) + lowpet(
        "recon", raw, "--iterations", 1, "--subsets", 1, "--voxel-mm", 8, "-o", out / "a.nii"
    )
    printed += lowpet("denoise", source / "pet.nii", "--mr", mr, "-o", out / "b.nii")
    everything = b"".join(path.read_bytes() for path in out.iterdir()) + (printed + caplog.text).encode()
    assert SECRET.encode() not in everything and b"2020" not in (out / "a.json").read_bytes()
    assert json.loads((out / "b.json").read_text())["Units"] == "Bq/mL"


AFFINE, (X, Y, Z) = centred_grid((31, 25, 21), (4.0, 5.0, 6.0))
BODY, BONE = np.hypot(X - 12, 2 * (Y + 9)) + abs(Z - 6) < 44, (X > 25) & (Y < -9)
MU = np.where(BONE, 0.1491, 0.096) * BODY


@pytest.mark.parametrize(
    ("values", "units"),
    [(MU, None), (np.where(BODY, 1000 * BONE, -1000), None), (MU * 1e4, None), (MU / 10, "1/mm"), (MU * 100, "1/m")],
    ids=["1/cm", "Hounsfield", "scanner integers", "stated 1/mm", "stated 1/m"],
)
def test_mu_map_units_are_converted(tmp_path, values, units):
    if units:
        (tmp_path / "mu.json").write_text(json.dumps({"Units": units}))
    np.testing.assert_allclose(read_mu_map(save(tmp_path / "mu.nii", values, AFFINE), np.eye(4)).data, MU, atol=1e-4)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (MU / 10, "looks like 1/mm"),
        (MU * 100, "looks like 1/m"),
        (BODY, "typical value is 1,"),
        (BODY * np.random.default_rng(0).normal(1024, 20, X.shape), "must be in 1/cm"),
        (0 * MU, "every voxel is 0"),
    ],
    ids=["1/mm", "1/m", "mask", "CT without its intercept", "empty"],
)
def test_other_mu_maps_are_refused_by_name(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        read_mu_map(save(tmp_path / "mu.nii", values, AFFINE), np.eye(4))


def test_a_light_table_is_taken_as_it_is(tmp_path):
    assert read_mu_map(save(tmp_path / "table.nii", 0.02 * BODY, AFFINE), np.eye(4)).data.max() == np.float32(0.02)


def test_mu_maps_in_any_axis_order_and_format_add_up(tmp_path):
    turned = Image(MU, AFFINE).reoriented(np.eye(4)[:, [2, 0, 1, 3]] * [-1, 1, -1, 1])
    keys = {"!INTERFILE": "", "name of data file": "mu.v", "image data byte order": "BIGENDIAN"}
    for n, (label, size, step) in enumerate([("y", 25, 5), ("z", 21, 6), ("x", 31, 4)], 1):
        keys |= {f"matrix axis label[{n}]": label, f"matrix size [{n}]": size, f"scale factor (mm/pixel) [{n}]": step}
    (tmp_path / "mu.v.hdr").write_bytes(header_bytes(keys))
    MU.transpose(0, 2, 1).astype(">f4").tofile(tmp_path / "mu.v")
    paths = [save(tmp_path / "turned.nii.gz", turned.data, turned.affine), tmp_path / "mu.v.hdr"]
    total = MuMap.summed([read_mu_map(path, np.eye(4)) for path in paths], MMR)
    once = resample(Image(MU, AFFINE), total.grid.shape, total.grid.affine, boxes=True).data
    assert np.abs(total.per_cm - 2 * once).sum() < 0.01 * once.sum()
    assert total.per_cm.sum() * np.prod(total.grid.voxel_mm) == pytest.approx(2 * MU.sum() * 120, rel=0.01)
    far = AFFINE + np.eye(4, k=1)[::1] * [[0], [0], [900], [0]]
    with pytest.raises(InputError, match="nothing inside the scanner"):
        MuMap.summed([Image(MU, far)], MMR)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.where(BODY, 1, np.inf), "are infinite"),
        (0 * MU + 3, "every voxel is 3"),
        (MU[..., None] * [1, 2], "give a 3D"),
    ],
)
def test_unusable_images_are_refused(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        read_image(save(tmp_path / "image.nii.gz", values, AFFINE))


def test_images_round_trip_and_a_cut_one_is_refused(tmp_path):
    write_image(Image(MU, AFFINE, {"Units": "1/cm"}), path := tmp_path / "image.nii.gz")
    volume = read_image(path)
    assert volume.same_grid(Image(MU, AFFINE)) and volume.facts["Units"] == "1/cm" and np.allclose(volume.data, MU)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match="cut off"):
        read_image(path)
