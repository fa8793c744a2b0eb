"""Images in every form that is read, and missing data."""

import gzip
import json
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import lowpet, save
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel import ecat
from scipy.io import netcdf_file

from lowpet import Image, InputError
from lowpet.formats.images import as_image, beside, image_files, output_files, read_image, write_image
from lowpet.image.resample import rescale

VALUES = np.random.default_rng(0).integers(1, 999, (6, 7, 8)).astype(np.float32)
AFFINE = np.array([[0, -3, 0, 9], [2, 0, 0, -7], [0, 0, 4, 11], [0, 0, 0, 1.0]])
SERIES = VALUES[..., None] * np.float32([1, 2, 3])
SAMPLES = Path(nib.__file__).parent / "tests/data"
FORMS = {
    "a.nii.bz2": nib.Nifti1Image,
    "a.nii.zst": nib.Nifti1Image,
    "A.NII": nib.Nifti2Image,
    "a.hdr": nib.Nifti1Pair,
    "A.IMG": nib.Nifti1Pair,
    "a.img.gz": nib.Nifti1Pair,
    "a.img": nib.Spm2AnalyzeImage,
    "a.mgz": nib.MGHImage,
    "a.mgh": nib.MGHImage,
}


@pytest.mark.parametrize(("name", "kind"), FORMS.items())
def test_each_format_gives_the_values_the_position_and_all_its_files(tmp_path, name, kind):
    kind(VALUES, AFFINE).to_filename(path := tmp_path / name)
    beside(path, ".json").write_text('{"Units": "BQML"}')
    image = read_image(str(path))
    assert image.same_grid(Image(VALUES, AFFINE)) and image.facts == {"Units": "Bq/mL"}
    np.testing.assert_array_equal(image.data, VALUES)
    assert set(image_files(path)) == set(tmp_path.iterdir())
    voxels = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    voxels.write_bytes(voxels.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut off"):
        read_image(path)


def test_minc_has_its_time_axis_first(tmp_path):
    axes = {"time": (3, 0, 30), "zspace": (8, 11, 4), "yspace": (7, -7, 2), "xspace": (6, 9, -3)}
    with netcdf_file(path := tmp_path / "a.mnc", "w") as file:
        for name, (size, start, step) in axes.items():
            file.createDimension(name, size)
            axis = file.createVariable(name, "d", ())
            axis.start, axis.step, axis.spacing = float(start), float(step), "regular__"
        file.createVariable("image", "f", tuple(axes))[:] = SERIES.T
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())
    image = read_image(path, series=True)
    expected = Image(SERIES, nib.affines.from_matvec(np.diag([-3.0, 2, 4]), [9, -7, 11])).reoriented()
    assert image.reoriented().same_grid(expected) and image.facts["TimeStep"] == 30
    np.testing.assert_array_equal(image.reoriented().data, expected.data)


@pytest.mark.parametrize("name", ["phantom_EPI_asc_CLEAR_2_1.REC", "scaled+tlrc.HEAD", "minc1_1_scale.mnc"])
def test_files_of_other_programs_give_what_nibabel_gives(name):
    image, theirs = read_image(SAMPLES / name, series=True), nib.load(SAMPLES / name)
    np.testing.assert_allclose(image.data.squeeze(), theirs.get_fdata().squeeze(), rtol=1e-6)
    np.testing.assert_allclose(image.affine, theirs.affine)


def test_a_position_is_never_made_up(tmp_path):
    nib.AnalyzeImage(VALUES, AFFINE).to_filename(tmp_path / "analyze.hdr")
    nib.MGHImage(VALUES, AFFINE).to_filename(mgh := tmp_path / "a.mgh")
    mgh.write_bytes((content := mgh.read_bytes())[:28] + bytes(2) + content[30:])
    for value in (tmp_path / "analyze.hdr", mgh, nib.Nifti1Image(VALUES, None)):
        with pytest.raises(InputError, match="gives no position"):
            as_image(value)
    (tmp_path / "analyze.img").unlink()
    with pytest.raises(InputError, match="one half"):
        read_image(tmp_path / "analyze.hdr")


def write_ecat(path, order=(0, 1, 2), **changes):
    """Stored values VALUES, with a scale of each frame's own."""
    header = np.zeros((), ecat.hdr_dtype.newbyteorder(">"))
    fields = {"magic_number": "MATRIX72v", "sw_version": 72, "file_type": 7, "num_frames": 3, "num_planes": 8}
    fields |= {"patient_orientation": 3, "ecat_calibration_factor": 4, "data_units": "Bq/cc", "isotope_name": "C-11"}
    fields |= {"scan_start_time": 1_300_000_040, "dose_start_time": 1_300_000_000, "plane_separation": 0.4}
    for key, value in (fields | {"patient_name": "zyxwvut", "radiopharmaceutical": "raclopride"} | changes).items():
        header[key] = value
    rows, blocks = np.zeros((32, 4), ">i4"), b""
    rows[0] = 28, 2, 0, 3
    for row, frame in enumerate(order):
        part = np.zeros((), ecat.subhdr_dtype.newbyteorder(">"))
        fields = {"data_type": 6, "num_dimensions": 3, "scale_factor": (frame + 1) / 4, "corrections_applied": 512}
        fields |= {"frame_start_time": [0, 10_000, 30_500][frame], "frame_duration": [10_000, 20_500, 60_000][frame]}
        for axis, size, step_cm in zip("xyz", VALUES.shape, (0.2, 0.3, 0.4), strict=True):
            fields |= {f"{axis}_dimension": size, f"{axis}_pixel_size": step_cm, "decay_corr_fctr": 1 + frame / 8}
        for key, value in fields.items():
            part[key] = value
        rows[row + 1] = 0x1010001 + frame, 3 + 3 * row, 5 + 3 * row, 1
        blocks += part.tobytes().ljust(512, b"\0") + VALUES.astype(">i2").tobytes("F").ljust(1024, b"\0")
    path.write_bytes(header.tobytes().ljust(512, b"\0") + rows.tobytes() + blocks)
    return path


def test_ecat_gives_its_frames_in_order_with_their_times(tmp_path):
    image = read_image(write_ecat(tmp_path / "a.v", (2, 0, 1)), series=True)
    np.testing.assert_allclose(image.data, SERIES[::-1, ::-1, ::-1])
    np.testing.assert_allclose(image.voxel_mm, [2, 3, 4], rtol=1e-6)
    expected = {"FrameTimesStart": [0, 10, 30.5], "FrameDuration": [10, 20.5, 60], "InjectionStart": -40}
    expected |= {"Units": "Bq/mL", "TracerRadionuclide": "C11", "TracerName": "raclopride", "ImageDecayCorrected": True}
    assert expected.items() <= image.facts.items() and image.facts["DecayCorrectionFactor"] == [1, 1.125, 1.25]
    named = read_image(write_ecat(tmp_path / "b.v", radiopharmaceutical="FDG zyxwvut"), series=True)
    assert "zyxwvut" not in json.dumps(named.facts) and "13000" not in json.dumps(named.facts)


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="needs dcm2niix")
def test_ecat_agrees_with_dcm2niix(tmp_path):
    ours = read_image(path := write_ecat(tmp_path / "a.v"), series=True)
    subprocess.run(["dcm2niix", "-b", "n", "-f", "theirs", "-o", tmp_path, path], check=True, capture_output=True)
    theirs = nib.as_closest_canonical(nib.load(tmp_path / "theirs.nii"))
    np.testing.assert_allclose(ours.data, theirs.get_fdata(), rtol=1e-5)


def test_ecat_of_unknown_position_needs_it_stated_and_a_cut_one_is_refused(tmp_path):
    path = write_ecat(tmp_path / "a.v", patient_orientation=8)
    with pytest.raises(InputError, match="PatientPosition"):
        read_image(path, series=True)
    (tmp_path / "a.json").write_text('{"PatientPosition": "HFS"}')
    np.testing.assert_allclose(read_image(path, series=True).data, SERIES[::-1, ::-1, ::-1])
    content = path.read_bytes()
    for size in (0, 100, 700, 2000, len(content) - 600):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut off"):
            read_image(path, series=True)


@pytest.mark.parametrize("link", [12, 2 + (1 << 23)])  # to a block that links to itself; to the first, by an overflow
def test_an_ecat_directory_that_loops_is_refused(tmp_path, link):
    content = bytearray(write_ecat(path := tmp_path / "a.v").read_bytes())
    content[516:520] = link.to_bytes(4)
    path.write_bytes(content + content[512:1024])
    with pytest.raises(InputError, match="directory of frames is damaged"):
        read_image(path, series=True)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgh", "a.mgz"])
def test_a_cut_off_file_that_declares_gigabytes_takes_no_memory(tmp_path, name):
    header = nib.Nifti1Header() if "nii" in name else nib.MGHImage.header_class()
    header.set_data_shape((1000, 1000, 1000))
    header.set_data_dtype(np.float32)
    content = header.binaryblock + np.random.default_rng(0).bytes(5000)
    (path := tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("z") else content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cut off"):
            read_image(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["a.nii", "a.mgh", "a.v"]), st.dictionaries(st.integers(0, 1100), st.integers(0, 255)))
def test_any_damage_gives_an_image_or_a_refusal(tmp_path_factory, name, damage):
    path = tmp_path_factory.getbasetemp() / name
    write_ecat(path) if name == "a.v" else nib.save(nib.Nifti1Image(SERIES, AFFINE), path)
    content = bytearray(path.read_bytes())
    for place, byte in damage.items():
        content[place] = byte
    path.write_bytes(content)
    try:
        assert np.isfinite(read_image(path, series=True).data).all()
    except InputError as error:
        assert str(error).startswith(str(path))


def holed():
    values = SERIES.copy()
    values[0], values[3, 2, 1, 2] = np.nan, np.nan
    return values


def test_nan_is_zero_inside_and_nan_again_in_the_output(tmp_path):
    image = read_image(source := save(tmp_path / "a.nii", holed(), AFFINE), series=True)
    np.testing.assert_array_equal(image.data, np.nan_to_num(holed()))
    write_image(image.with_data(image.data + 1).with_facts(Units="Bq/mL"), str(tmp_path / "b.nii"))
    np.testing.assert_array_equal(nib.load(tmp_path / "b.nii").get_fdata(), holed() + 1)
    lowpet("denoise", source, "--method", "gaussian", "-o", tmp_path / "c.nii")
    np.testing.assert_array_equal(np.isnan(nib.load(tmp_path / "c.nii").get_fdata()), np.isnan(holed()))


def test_the_mask_follows_the_voxels():
    image = as_image(Image(holed(), AFFINE), series=True)
    shift = nib.affines.from_matvec(np.eye(3), [5, 0, 0])
    once = image.mean_frame()
    others = [once, once.with_data(np.stack([once.data] * 5, -1)), image.reoriented(), image.moved(shift)]
    for each in (*image.frames(), *others):
        np.testing.assert_array_equal(each.missing, each.data == 0)
    assert once.data[3, 2, 1] == pytest.approx(1.5 * VALUES[3, 2, 1])
    assert once.data[2, 2, 1] == pytest.approx(2 * VALUES[2, 2, 1])
    assert rescale(once, 5).missing is None and once.with_data(once.data[1:]).missing is None


@pytest.mark.parametrize(("value", "message"), [(np.inf, "are infinite"), (np.nan, "every voxel is NaN")])
def test_infinity_and_nothing_but_nan_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        as_image(VALUES * value, voxel_mm=2)


@pytest.mark.parametrize(("unit", "step", "seconds"), [("sec", 30, 30), ("msec", 2500, 2.5), ("unknown", 7, 7)])
def test_the_time_step_is_kept(tmp_path, unit, step, seconds):
    source = nib.Nifti1Image(SERIES, AFFINE)
    source.header.set_xyzt_units("mm", unit)
    source.header["pixdim"][4] = step
    write_image(as_image(source, series=True), tmp_path / "a.nii")
    header = nib.load(tmp_path / "a.nii").header
    assert (header.get_zooms()[3], header.get_xyzt_units()[1]) == (seconds, "sec")


@pytest.mark.parametrize(("starts", "step"), [([0, 60, 120], 60), ([0, 10, 70], 0)])
def test_a_new_series_has_its_frames_step_or_none(tmp_path, starts, step):
    write_image(Image(SERIES, AFFINE, {"FrameTimesStart": starts}), tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").header.get_zooms()[3] == step


def test_every_kind_of_value_gives_the_same_image(tmp_path):
    plain = as_image(VALUES, voxel_mm=(2, 3, 4))
    np.testing.assert_allclose(plain.world_mm(np.array([[0, 0, 0], [5, 6, 7]])), [[-5, -9, -14], [5, 9, 14]])
    write_image(plain, path := tmp_path / "a.nii.gz")
    tensor = torch.tensor(VALUES, dtype=torch.float64, requires_grad=True)
    arrays = [tensor, VALUES.astype(np.int16), VALUES[..., None], np.ma.masked_less(VALUES, 0)]
    for value in [path, str(path), nib.load(path), nib.MGHImage(VALUES, plain.affine), plain, *arrays]:
        image = as_image(value, voxel_mm=[2, 3, 4])
        assert image.same_grid(plain) and image.data.dtype == np.float32 and np.array_equal(image.data, VALUES)
    assert as_image(nib.load(path)).facts["SoftwareName"] == "lowpet"
    as_image(mine := holed(), voxel_mm=2, series=True)
    np.testing.assert_array_equal(mine, holed())


@pytest.mark.parametrize(
    ("value", "voxel_mm", "message"),
    [
        (VALUES, None, "give voxel_mm"),
        (VALUES, (1, 2), "one positive number or three"),
        (VALUES, -2, "one positive number or three"),
        (VALUES, "wide", "one positive number or three"),
        (VALUES, 0.002, "check its units"),
        (VALUES[0], 2, "give a 3D image"),
        (SERIES, 2, "give a 3D image"),
        (VALUES * 1j, 2, "not real numbers"),
        (None, 2, "is of type NoneType"),
        ({"data": VALUES}, 2, "is of type dict"),
        (__file__, 2, "not an image"),
    ],
)
def test_anything_else_is_refused_with_the_fix(value, voxel_mm, message):
    with pytest.raises(InputError, match=message):
        as_image(value, voxel_mm=voxel_mm)


def test_only_nifti_is_written(tmp_path):
    assert output_files(tmp_path / "a.nii.gz") == [tmp_path / "a.nii.gz", tmp_path / "a.json"]
    with pytest.raises(InputError, match="must end in"):
        write_image(Image(VALUES, AFFINE), tmp_path / "a.mgz")
    assert not list(tmp_path.iterdir())
