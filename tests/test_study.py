"""The config, the table of scans, `lowpet check` and the plan."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PROMPT, lowpet, refused, save, timed, write_norm, write_scan
from hypothesis import given
from hypothesis import strategies as st
from studies import write_lecture_models

from lowpet import InputError
from lowpet.runtime.shipped import ROOT
from lowpet.scanner.frame import parse_frames
from lowpet.study.check import check_study, read_config
from lowpet.study.config import Config
from lowpet.study.fingerprint import code_fingerprint
from lowpet.study.quantities import Level
from lowpet.study.resources import Needs
from lowpet.study.scans import read_scans

TABLE = (
    "subject\tlistmode\tnorm\tmr\tsplit\tstop_s\n"
    "007\ta/scan.l.hdr\ta/norm.n.hdr\t\ttest\t1.5\n"
    "b\tb/scan.l.hdr\t\tmr.nii\t\t\n"
)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    lowpet("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        write_scan(Path(name), timed([PROMPT] * 400_000, 2))
    write_norm(Path("a"))
    save("mr.nii", np.arange(8).reshape(2, 2, 2), np.eye(4))


def table(text):
    Path("config/scans.tsv").write_bytes(text.encode())
    problems = []
    return read_scans(Path("config/scans.tsv"), problems), problems


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("stop_s", "stop_s\tage").replace("1.5", "1.5\t63"),
        lambda text: "sep=;\n" + text.replace("\t", ";").replace("1.5", "1,5"),
        lambda text: "Cohort, May\n\n" + text.replace("\n", "\t\t\n\t\t\t\n") + "# c\tc/scan.l.hdr\n",
        lambda text: text.replace("subject", " Subject ID").replace("stop_s", "Stop (s)").replace("test", "TEST "),
        lambda text: "\n".join(",".join(f'"{cell or "n/a"}"' for cell in row.split("\t")) for row in text.splitlines()),
        lambda text: text.replace("a/", "a\\").replace("b/", "../b/").replace("mr.nii", "./mr.nii"),
    ],
)
def test_tables_as_people_save_them(edit):
    def resolved(scans):
        return [scan.model_dump() | {"listmode": Path(scan.listmode).resolve()} for scan in scans]

    clean, (found, problems) = table(TABLE)[0], table(edit(TABLE))
    assert (clean[0].subject, clean[0].stop_s, clean[1].split) == ("007", 1.5, None)
    assert resolved(found) == resolved(clean) and not problems


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("1.5", "1,500"), "thousands or decimals"),
        (("b\tb", "007\tb"), "on line 2 too, in the splits 'test' and 'no split'"),
        (("007", "../x"), "cannot name a folder"),
        (("007", "=1+1"), "cannot name a folder"),
        (("\tmr\t", "\tanatomy\t"), "unknown column 'anatomy'"),
        (("split", "spilt"), "unknown column 'spilt'"),
        (("1.5\nb\tb/scan.l.hdr\t\tmr.nii\t\t", "1.200\nb\tb/scan.l.hdr\t\tmr.nii\t\t0,5"), "'1.200' could be"),
        (("test", "tset"), "split: found 'tset'"),
        (("1.5", "1.5\tmore"), "no column heading"),
    ],
)
def test_table_problems_are_named(change, message):
    assert message in table(TABLE.replace(*change))[1][0]


def test_a_row_can_be_an_image_which_gets_the_denoisers_that_need_no_more():
    table("subject\timage\tlistmode\tmr\na\tmr.nii\t\tmr.nii\nb\t\tb/scan.l.hdr\t\n")
    plan = check_study({"methods": ["gaussian", "micronet", "keepnet", "mapem-quadratic"]})
    assert plan.labels("a", "full") == ["plain", "gaussian", "keepnet"] and len(plan.labels("b", "full")) == 6
    for row, message in {
        "a\tmr.nii\tb/scan.l.hdr": "either 'listmode' or 'image'",
        "a\t\t\ttest": "either 'listmode' or 'image'",
        "a\tmr.nii\t\ttest": "split: needs listmode",
    }.items():
        assert message in table("subject\timage\tlistmode\tsplit\n" + row)[1][0]


def test_check_lists_every_problem_at_once():
    Path("config/config.yaml").write_text(
        "sede: 1\nphantoms: {counts: lots}\nmethods:\n  nlm: {widht: 3}\n  magic: {}\n"
    )
    Path("a/norm.n").write_bytes(b"short")
    save("mr.nii", np.zeros((2, 2, 2)), np.eye(4))
    table(TABLE + "c\tgone.hdr\nd\tc/scan.l.hdr\t\t\t\t0.0001e-9\n")
    message = refused("check")
    for part in (
        "did you mean 'seed'",
        "'lots' is not",
        "mean 'width'",
        "'magic'",
        "gone.hdr",
        "5 bytes",
        "every voxel",
        "holds nothing",
    ):
        assert part in message
    assert "8 problems" in message


@pytest.mark.parametrize(
    ("values", "rows", "message"),
    [
        ({}, "", "nothing to do"),
        ({}, "a\ta/scan.l.hdr\ttrain", "'validation'"),
        (
            {},
            "a\ta/scan.l.hdr\ttrain\nb\tb/scan.l.hdr\tval\nc\ta/scan.l.hdr\ttest",
            "a and c are one scan in two splits",
        ),
        ({"measured": {"levels": "30M"}}, "a\ta/scan.l.hdr\ttest", "30M is more than the"),
        ({"methods": {"gaussian": {"input": "sharp"}}}, "", "no reconstruction 'sharp'"),
        ({"reconstructions": {"plain": {"keep": 8}}}, "", "past the last iteration"),
        ({"format": 2}, "", "format: found 2"),
    ],
)
def test_a_study_that_cannot_work_is_refused(values, rows, message):
    table("subject\tlistmode\tsplit\n" + rows)
    with pytest.raises(InputError, match=message):
        check_study(values)


def test_a_run_that_would_replace_the_users_files_is_refused():
    Path("subjects/b").mkdir(parents=True)
    table(f"subject\tlistmode\tmr\nb\tb/scan.l.hdr\t{Path('mr.nii').resolve()}\n")
    Path("bids").mkdir()
    Path("bids/notes.txt").touch()
    check_study({"results": "."})
    with pytest.raises(InputError, match="replace bids, which lowpet did not make"):
        check_study({"results": ".", "derivative": True})
    own = save("subjects/b/mr.nii.gz", np.arange(8).reshape(2, 2, 2), np.eye(4))
    table(f"subject\tlistmode\tmr\nb\tb/scan.l.hdr\t{Path(own).resolve()}\n")
    with pytest.raises(InputError, match="would overwrite the input"):
        check_study({"results": "."})


@pytest.mark.parametrize("values", [{"results": "a{b}"}, {"shared": "<i>"}, {"heads": "{"}])
def test_a_path_that_snakemake_would_expand_is_refused(values):
    with pytest.raises(InputError, match="for a placeholder"):
        check_study({"phantoms": {"test": 1}} | values)


def test_a_network_past_the_limit_is_refused():
    with pytest.raises(InputError, match="parameters, and the limit is"):
        check_study({"phantoms": {"test": 1}, "methods": {"automap": {"pixels": 1024}}})


def test_a_repeated_config_key_is_refused():
    Path("config/config.yaml").write_text("seed: 1\nmethods: [nlm]\nseed: 2\n")
    assert "line 3: the key 'seed' is there twice" in refused("check")


def test_init_replaces_nothing_and_the_shipped_configs_are_valid():
    assert "exists already" in refused("init", ".")
    write_lecture_models(Path())
    for path in [Path("config/config.yaml"), *(ROOT / "config/studies").glob("*.yaml")]:
        assert check_study(read_config(path)).scored


def test_the_schema_file_is_the_config_model():
    schema = json.loads((ROOT / "workflow/schemas/config.schema.json").read_text())
    assert schema == Config.model_json_schema() and schema["additionalProperties"] is False


def test_each_scan_gets_the_methods_and_the_model_that_suit_it():
    table(TABLE)
    plan = check_study({"phantoms": {"counts": ["30M", "1M"], "test": 1}, "measured": {"levels": ["50%"]}})
    assert plan.labels("007", "full") == ["plain", "psf", "gaussian", "micronet", "keepnet"]
    assert "nlm" in plan.labels("b", "full") and not plan.learns("keepnet") and not plan.uses_mr("007", "keepnet")
    assert plan.model("007", "50pct", "micronet") == ("300k", "micronet", ".no-mr")
    assert plan.model("b", "full", "micronet") == ("1M", "micronet", "")
    assert plan.sampled_levels("b") == [] and plan.scored == ["phantom-test-1", "007"]
    reference, sample = plan.draw("007", "reference"), plan.draw("007", "50pct")
    assert reference["pool"][1] == sample["pool"][0] and reference["pool_seed"] == sample["pool_seed"]


class Wildcards(dict):
    __getattr__ = dict.get


def test_resources_follow_the_jobs_size_and_grow_on_retry():
    table(TABLE)
    plan = check_study({"reconstructions": {"long": {"method": "mlem", "iterations": 3000}}})

    def asked(resource, attempt=1, subject="phantom-test-1", label="plain"):
        return Needs(plan).of("reconstruct")[resource](Wildcards(subject=subject, level="30M", label=label), 1, attempt)

    assert asked("mem_mb") < asked("mem_mb", subject="b") and asked("runtime") < asked("runtime", label="long")
    assert asked("mem_mb", 2) > 1.5 * asked("mem_mb") and asked("runtime", 2) == 2 * asked("runtime")


def test_a_job_asks_only_for_the_subjects_that_it_learns_from():
    methods = {f"on-{count}": {"method": "kem", "subjects": count} for count in (1, 9)}
    asks = Needs(check_study({"phantoms": {"train": 9, "test": 1}, "methods": methods})).of("tune")
    one, nine = (
        {key: ask(Wildcards(level="30M", label=label), 1, 1) for key, ask in asks.items()} for label in methods
    )
    assert 1700 < one["mem_mb"] < 4000 < nine["mem_mb"] and 2 < one["runtime"] < 30 < nine["runtime"]  # 1.7 GB, 78 s


def test_levels_and_frames_as_people_write_them():
    assert {str(Level.parse(text)) for text in ("30M", "30 m", "3e7", 30_000_000, "30_000_000", "0.03G")} == {"30M"}
    assert {str(Level.parse(text)) for text in ("10%", "10 %", 0.1)} == {"10pct"}
    assert parse_frames("2 x 10; 30 - 45, 1X0.5") == [(0, 10), (10, 20), (30, 45), (45, 45.5)]
    with pytest.raises(InputError, match="limit of 500"):
        parse_frames("999999999999x1")


@given(st.integers(2, 10**11) | st.floats(1e-4, 0.999))
def test_a_levels_name_reads_back(value):
    assert Level.parse(str(Level.parse(value))).value == pytest.approx(value, rel=1e-9)


def test_a_fingerprint_follows_meaning_and_kernels_but_not_comments():
    def fingerprint(name, code, kernel="int a;"):
        Path(f"{name}.cu").write_text(kernel)
        Path(f"{name}.py").write_text(code)
        return code_fingerprint(Path(f"{name}.py").resolve())

    assert fingerprint("a", "x = (1)") == fingerprint("b", '"""Why."""\n\nx = 1  # how', "int  a;  // what")
    assert fingerprint("a", "x = (1)") not in (fingerprint("c", "x = 2"), fingerprint("d", "x = 1", "int b;"))


def test_a_method_works_as_one_file_among_lowpets_own(tmp_path):
    (tmp_path / "median.py").write_text(
        """
from pydantic import Field
from scipy import ndimage

from lowpet.methods._filter import Filter, Strength


class Median(Filter):
    name = "median"
    reference = "Tukey 1977"
    mr = "unused"
    strength = Strength("width", low=1, high=9, untuned=3)

    width: float | None = Field(None, ge=1)

    def apply(self, inputs, model, device):
        return ndimage.median_filter(inputs.pets[0].data, round(self.width))
"""
    )
    program = f"import lowpet.cli, lowpet.methods; lowpet.methods.__path__.append({str(tmp_path)!r}); lowpet.cli.main()"
    Path("config/config.yaml").write_text("phantoms: {test: 1}\nmethods: [median]\n")
    for arguments in (["check"], ["denoise", "mr.nii", "--method", "median", "-o", "out.nii"]):
        subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert json.loads(Path("out.json").read_text())["Denoising"]["width"] == 3
