"""A study that learns from measured scans: locally, through faults, and on a real SLURM."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from conftest import need
from helpers import load, lowpet
from studies import COMMAND, configure, list_scans, measure, run

from lowpet.io.models import read_model

MODEL = "results/models/50pct/micronet.safetensors"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, head):
    folder = tmp_path_factory.mktemp("cohort")
    lowpet("init", folder)
    configure(
        folder,
        measured={"levels": "50%", "realisations": 1, "draw": "bootstrap", "voxel_mm": 4, "register_mr": False},
        reconstructions={name: {"method": "osem", "iterations": 3, "subsets": 1} for name in ("plain", "psf")},
        methods={"micronet": {"steps": 300, "patch": 14, "batch": 1}},
    )
    rows = [
        measure(folder, split, head, seed) | {"split": split}
        for seed, split in enumerate(("train", "validation", "test"))
    ]
    list_scans(folder, *rows)
    run(folder)
    return folder


def scores(folder):
    return pd.read_csv(folder / "results/metrics.csv").drop(columns=["training_seconds", "seconds_per_scan"])


def test_it_learns_from_the_training_scans_and_scores_the_test_scan(cohort):
    table = scores(cohort)
    assert set(zip(table.subject, table.sampling, table.reference, strict=True)) == {("test", "bootstrap", "held-out")}
    assert list(table.method) == ["plain", "psf", "micronet"] and table.training_steps[2] == 300
    assert read_model(cohort / MODEL).subjects == ("train", "validation")
    assert not list((cohort / "results/subjects").glob("phantom*"))
    whole, half = (load(cohort / f"results/images/test/{level}/1/plain.nii.gz") for level in ("full", "50pct"))
    assert half[0].sum() == pytest.approx(whole[0].sum(), rel=0.02)
    assert half[2]["Prompts"][0] == pytest.approx(whole[2]["Prompts"][0] / 2, rel=0.01)


def test_a_full_disk_and_a_kill_lose_nothing(cohort, tmp_path):
    folder = shutil.copytree(cohort, tmp_path / "copy", symlinks=True)
    (folder / MODEL).unlink()
    (folder / "results/metrics.csv").unlink()
    (image := folder / "results/images/train/50pct/1/psf.nii.gz").unlink()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "File too large" in run(folder, succeeds=False, preexec_fn=small_disk)
    assert not image.exists() and not list(folder.rglob(".partial*"))

    checkpoint, deadline = (folder / MODEL).with_suffix(".checkpoint"), time.monotonic() + 300
    with subprocess.Popen(COMMAND, cwd=folder, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while not checkpoint.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert checkpoint.exists() and not (folder / MODEL).exists()

    run(folder, "--unlock")
    run(folder)
    assert "resuming at step" in (folder / "results/logs/train/50pct/micronet.log").read_text()
    assert not checkpoint.exists()
    pd.testing.assert_frame_equal(scores(folder), scores(cohort))


def test_slurm_gives_the_local_table_and_gpu_rules_go_where_there_is_one(cohort, data, tmp_path):
    need(shutil.which("slurmctld") and os.geteuid() == 0, "root, slurm-wlm and munge")
    folder = shutil.copytree(cohort, tmp_path / "copy", ignore=shutil.ignore_patterns("results", ".snakemake"))
    # A second node, without GPUs, is the default partition.
    script = (data.parent / "tools/with_slurm.sh").read_text()
    nodes = "NodeName=bare NodeHostname=$H NodeAddr=127.0.0.1 Port=6819 CPUs=4 RealMemory=8000\n"
    partitions = "PartitionName=main Nodes=bare Default=YES\nPartitionName=cards Nodes=$H"
    for old, new in {
        "PartitionName=main Nodes=ALL Default=YES": nodes + partitions,
        "Gres=gpu:fake:2": "Port=6818 Gres=gpu:fake:2",
        "$D/spool\n": "$D/spool/%n\n",
        "$D/d.pid": "$D/%n.pid",
        "Name=gpu Type": "NodeName=$H Name=gpu Type",
        "slurmd -D >": 'mkdir "$D/spool/"{bare,$H}; slurmd -D -N bare >/dev/null 2>&1 & pids+=($!); slurmd -D -N $H >',
    }.items():
        assert old in script
        script = script.replace(old, new)
    (tmp_path / "slurm.sh").write_text(script)
    (tmp_path / "slurm.sh").chmod(0o755)
    wrapper = [tmp_path / "slurm.sh"]
    options = "--profile", "profiles/slurm", "--cores", "2", "--slurm-init-seconds-before-status-checks", "2"
    output = run(folder, "results/metrics.csv", *options, "--seconds-between-status-checks", "1", prefix=wrapper)
    pd.testing.assert_frame_equal(scores(folder), scores(cohort), rtol=1e-3)

    logs = {path: path.read_text() for path in (folder / "results/logs").rglob("*.log")}
    given = {path.relative_to(folder).parts[2] for path, text in logs.items() if re.search(r"visible GPUs: \d\n", text)}
    assert given == {"reconstruct", "train", "denoise"}
    assert 0 < output.count("has been submitted") < len(logs) / 2
