"""Real mMR files against STIR 6.3.1."""

import json

import numpy as np
import pytest
from helpers import centre_of_mass, load, lowpet
from studies import configure, list_scans, run

from lowpet import MMR
from lowpet.api.scans import read_listmode
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.pair_sums import pair_sums
from lowpet.formats.images import read_image
from lowpet.formats.mumap import read_mu_map
from lowpet.formats.siemens.files import read_norm
from lowpet.formats.siemens.histogram import PROMPT, TAG
from lowpet.formats.siemens.petlink import Petlink
from lowpet.image.gaussian import blur
from lowpet.image.resample import resample_like
from lowpet.scanner.rays import Window

FULL = Window.full(MMR)
HEADER = "mmr-brain-phantom/PET_ACQ_small.l.hdr.STIR"


@pytest.fixture(scope="module")
def excerpt(data):
    return read_listmode(data / HEADER)


def expected(data, name):
    return json.loads((data / name / "expected.json").read_text())


def sampled(sinogram, rows):
    plane, view, radial = np.array(rows)[:, :3].astype(int).T
    return sinogram[view, radial, plane], np.array(rows)[:, 3]


@pytest.mark.parametrize("kind", ["prompts", "delayeds"])
def test_histogram_is_identical_in_every_bin(data, excerpt, kind):
    words, stir = excerpt.words[:], np.load(data / "mmr-brain-phantom/expected.npz")
    scan = excerpt if kind == "prompts" else Petlink(MMR, np.where(words < TAG, words ^ PROMPT, words))
    counts = scan.tally(scan.frame(0, 0.3), FULL).counts.transpose(2, 0, 1).ravel()
    np.testing.assert_array_equal(np.flatnonzero(counts), stir[f"{kind}_index"])
    np.testing.assert_array_equal(counts[counts > 0], stir[f"{kind}_count"])


def test_info_goes_by_the_tags_not_the_header(data):
    whole = json.loads(lowpet("info", data / HEADER, "--json"))
    assert (whole["prompts"], whole["delayeds"], whole["duration_s"]) == (218881, 35320, 0.613)
    for window in expected(data, "mmr-brain-phantom")["windows"]:
        limits = "--start", window["start_ms"] / 1000, "--stop", window["end_ms"] / 1000
        part = json.loads(lowpet("info", data / "mmr-brain-phantom/small_listmode_file.l", "--json", *limits))
        assert (part["prompts"], part["delayeds"]) == (window["prompts"]["total"], window["delayeds"]["total"])


def test_events_lie_where_stir_puts_them(data):
    for event in expected(data, "mmr-brain-phantom")["events"]:
        crystals, rings = (
            MMR.bin_crystals[:, event["view"], event["radial_bin"]],
            MMR.ring_pairs[:, event["plane_span1"]],
        )
        ends_mm = np.column_stack([MMR.ring_xy_mm(crystals), MMR.ring_z_mm(rings)])
        np.testing.assert_allclose(ends_mm, [event["xyz1_mm"], event["xyz2_mm"]], atol=2e-3)


def test_norm(data):
    stir, norm = expected(data, "mmr-nema-norm")["norm"], read_norm(data / "mmr-nema-norm/norm.n.hdr")
    sinogram = norm.sinogram(FULL)
    np.testing.assert_allclose(*sampled(sinogram, stir["bins"]), rtol=1e-5)
    np.testing.assert_allclose(sinogram.sum(axis=(0, 1), dtype=float), stir["sum_per_plane"], rtol=1e-5)
    np.testing.assert_allclose(norm.slab_sums(MMR).sum(axis=2), sinogram.sum(axis=2), rtol=1e-4)


def test_randoms(data, excerpt):
    found = excerpt.tally(excerpt.frame())
    np.testing.assert_array_equal(found.fan_sums, np.load(data / "mmr-brain-phantom/expected.npz")["delayed_fan_sums"])
    randoms = pair_sums(excerpt.detection.fit_singles(found.fan_sums, MMR), FULL)
    assert randoms.sum(dtype=float) == pytest.approx(found.delayeds, rel=1e-4)
    # STIR leaves radial bin 0 out of its fit, which moves a bin by up to 2 %.
    np.testing.assert_allclose(*sampled(randoms, expected(data, "mmr-brain-phantom")["randoms"]["bins"]), rtol=0.02)


def test_attenuation(data):
    mu = MuMap.summed([read_mu_map(data / "mmr-nema-norm/mu_map.hv", np.eye(4))], MMR)
    ours, stir = sampled(mu.factors(FULL).numpy(), expected(data, "mmr-nema-norm")["attenuation"]["bins"])
    errors = np.abs(np.log(ours / stir))  # largest along the faces of the map's 13 mm voxels
    assert errors.mean() < 0.007 and errors.max() < 0.1


def test_osem_with_stirs_settings_gives_stirs_image(data, tmp_path):
    out, norm = tmp_path / "out.nii.gz", data / "mmr-nema-norm/norm.n.hdr"
    settings = "--method", "osem", "--iterations", 2, "--subsets", 3, "--psf-mm", 0
    lowpet("recon", data / HEADER, "--norm", norm, *settings, "-o", out)
    stir = read_image(data / "mmr-brain-phantom/stir_osem_nac.nii.gz")
    pair = [blur(image.data, 8.0, stir.voxel_mm).ravel() for image in (resample_like(read_image(out), stir), stir)]
    assert np.corrcoef(pair)[0, 1] > 0.99
    image, coordinates, sidecar = load(out)
    assert sidecar["Units"] == "arbitrary" and "attenuation" in sidecar["Uncorrected"]
    centre_mm = expected(data, "mmr-brain-phantom")["osem"]["centre_of_mass_ras_mm"]
    assert np.linalg.norm(centre_of_mass(image, coordinates, centre_mm, 1e3) - centre_mm) < 3


def test_dicom_series_equals_its_nifti(data):
    nifti = read_image(data / "pet-t1-sarcoma/PET_image.nii.gz").reoriented()
    for path in ("pet_dicom", "pet_dicom/000007.dcm"):
        series = read_image(data / "pet-t1-sarcoma" / path).reoriented()
        assert series.same_grid(nifti) and (series.facts["Modality"], series.facts["Units"]) == ("PT", "g/mL")
        np.testing.assert_allclose(series.data, nifti.data, atol=1e-4)


def test_the_excerpt_as_a_row_of_a_study_ends_in_a_denoised_image_and_a_report(data, tmp_path):
    configure(tmp_path, methods=["keepnet"], reconstructions={"psf": {"iterations": 1}})
    row = {"subject": "excerpt", "listmode": str(data / HEADER), "norm": str(data / "mmr-nema-norm/norm.n.hdr")}
    list_scans(tmp_path, row)
    assert "leaked" not in run(tmp_path)
    plain, clean = (
        read_image(tmp_path / f"results/images/excerpt/full/1/{name}.nii.gz") for name in ("plain", "keepnet")
    )
    stir = resample_like(read_image(data / "mmr-brain-phantom/stir_osem_nac.nii.gz"), plain)
    smooth = blur(stir.data, 15.0, stir.voxel_mm).ravel()
    before, after = (np.corrcoef(image.data.ravel(), smooth)[0, 1] for image in (plain, clean))
    assert after > max(0.85, before) and clean.data.sum() == pytest.approx(plain.data.sum(), rel=0.03)
    assert "excerpt" in (tmp_path / "results/report.html").read_text()
