"""The two sets of heads, from folders and from a server on loopback."""

import gzip
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from studies import served

from lowpet import InputError
from lowpet.formats.heads import download_head, head_file, read_head
from lowpet.image.regions import Region
from lowpet.image.resample import resample_like
from lowpet.simulate.anatomy import Tissue
from lowpet.simulate.phantom import make_phantom
from lowpet.study.anatomy import head_for
from lowpet.study.check import check_study


@pytest.fixture(scope="module")
def brainweb():
    """Stored as (z, y, x): grey matter with white to its right, marrow in front and skin above."""
    raw = np.zeros((362, 434, 362), "<u2")
    raw[100:200, 100:200, 100:200], raw[100:200, 100:200, 200:240] = 32, 48
    raw[100:200, 200:220, 100:200], raw[200:210, 100:200, 100:200] = 177, 96
    return gzip.compress(raw.tobytes(), 1)


def test_brainweb_is_downloaded_and_read_along_the_patients_axes(brainweb, tmp_path):
    path = tmp_path / "cache" / head_file("brainweb", 4, None).name
    with served(lambda request: brainweb) as (address, asked):
        download_head("brainweb", 4, address + "/cgi/brainweb1", path)
    query = parse_qs(urlsplit(asked[0]).query)
    assert path.name == "subject_18.bin.gz" and query["do_download_alias"] == ["subject18_crisp"]
    assert query["download_for_real"] == ["[Start download!]"] and query["format_value"] == ["raw_short"]
    tissues = head_for("brainweb", 4, [str(path)], None)[0]
    middle = {
        t: tissues.world_mm(np.argwhere(tissues.data[::2, ::2, ::2] == t).mean(axis=0) * 2) for t in (2, 3, 6, 11)
    }
    offsets = [middle[tissue] - middle[Tissue.GREY] for tissue in (Tissue.WHITE, Tissue.MARROW, Tissue.SKIN)]
    np.testing.assert_allclose(offsets, np.diag([35, 30, 27.5]), atol=0.1)
    np.testing.assert_allclose(middle[Tissue.GREY], [-10, 0, 0], atol=0.5)


@pytest.mark.parametrize("anatomy", ["brainweb", "synthseg"])
def test_a_bad_download_leaves_nothing(anatomy, brainweb, tmp_path):
    for answer in (None, b"<html>Busy</html>", brainweb[:-2000]):
        with served(lambda request, answer=answer: answer) as (address, _), pytest.raises(InputError, match="again"):
            download_head(anatomy, 2, address, tmp_path / head_file(anatomy, 2, None).name)
        assert not list(tmp_path.iterdir())


def test_a_synthseg_head_gives_either_tracer(data):
    path = head_file("synthseg", 11, str(data / "heads"))
    tissues = head_for("synthseg", 11, [str(path)], None)[0]
    assert np.count_nonzero(tissues.data) < np.count_nonzero(read_head("synthseg", 11, path).data)  # it has islands
    fdg, amyloid = (make_phantom(tissues, np.random.default_rng(0), 0, 0, tracer) for tracer in ("fdg", "amyloid"))
    brain = fdg.regions.data == Region.BRAIN
    assert 0.87 < brain.sum() * fdg.pet.voxel_mm.prod() / 1e6 < 1.45
    grey, white = (resample_like(tissues.with_data(tissues.data == t), fdg.pet).data > 0.999 for t in (2, 3))
    assert [image.pet.data[grey].mean() / image.pet.data[white].mean() for image in (fdg, amyloid)] == pytest.approx(
        [4, 66 / 29], rel=0.02
    )


def test_the_split_is_fixed_and_a_folder_is_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantoms = {"anatomy": "SynthSeg", "train": 9, "test": 10}
    plan = check_study({"phantoms": phantoms})
    assert [plan.head(name) for split in ("train", "validation", "test") for name in plan.phantoms(split)] == [
        *range(1, 21)
    ]
    with pytest.raises(InputError, match="is 11, but the set has 10"):
        check_study({"phantoms": phantoms | {"test": 11}})
    with pytest.raises(InputError, match=r"lacks training_seg_01\.nii\.gz"):
        check_study({"phantoms": phantoms, "heads": str(tmp_path)})
