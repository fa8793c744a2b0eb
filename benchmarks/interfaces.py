"""From listmode and a T1 to a denoised image: through the library, the commands and the workflow.

    interfaces.py FOLDER

The scan is denoiser.py's head of 30 M prompts: its first tenth, all of it, or copies of it one after another.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from denoiser import FOLDER, scanned
from peers import mattes
from timing import row, seconds

from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan
from lowpet.formats.images import read_image, write_image
from lowpet.formats.siemens.histogram import TIME_BITS, TIME_KIND
from lowpet.image.image import Image
from lowpet.image.registration import register
from lowpet.methods._denoising import run_denoiser
from lowpet.methods.keepnet import Keepnet
from lowpet.methods.reconstruction.aml import Aml
from lowpet.runtime.device import CPU

SOURCE, HOME, LINES = scanned("head-15"), FOLDER / "interfaces", []
RECON, IMAGES = "recon scan.l.hdr --norm norm.n.hdr --mu mu.nii.gz -o pet.nii.gz", "run results/images/s/full/1/"


def make_study(copies, split="", **config):
    shutil.rmtree(HOME, ignore_errors=True)
    shutil.copytree(SOURCE, HOME)
    words = np.fromfile(SOURCE / "scan.l", "<u4")
    words, tags = words[: int(copies * len(words))], words[: int(copies * len(words))] >> 29 == TIME_KIND
    with (HOME / "scan.l").open("wb") as file:
        for copy in range(max(int(copies), 1)):
            (words + tags * np.uint32(copy * ((words[tags][-1] & TIME_BITS) + 1))).tofile(file)
    lines = (HOME / "scan.l.hdr").read_text().splitlines()
    (HOME / "scan.l.hdr").write_text("\n".join(line for line in lines if "word counts" not in line))
    (HOME / "config").mkdir()
    (HOME / "config/config.yaml").write_text(yaml.safe_dump({"methods": ["keepnet"], **config}))
    table = f"subject,listmode,norm,mu,mr,split\ns,scan.l.hdr,norm.n.hdr,mu.nii.gz,t1.nii.gz,{split}\n"
    (HOME / "config/scans.tsv").write_text(table)
    os.chdir(HOME)
    return f"{copies * json.loads((SOURCE / 'truth.json').read_text())['prompts'] / 1e6:.0f} M"


def command(line):
    """Seconds, and the gigabytes of its largest process."""
    launcher = ["/usr/bin/env", "time", "--format=%e %M", "--output=time.txt", Path(sys.executable).with_name("lowpet")]
    subprocess.run([*launcher, *line.split()], check=True, capture_output=True)
    taken_s, peak_kb = map(float, Path("time.txt").read_text().split())
    return np.array([taken_s, peak_kb / 1e6])


def note(stage, size, library_s, *runs):
    cells = [
        f"{library_s:.2g}" if library_s else "",
        *("" if run is None else "{:.3g} ({:.1f})".format(*run) for run in runs),
    ]
    LINES.append(f"| {stage} | {size} | {' | '.join(cells)} |")


def chain(copies):
    size, model, repeats = make_study(copies), Keepnet().untrained(), int(copies < 1)  # the first size compiles

    def reconstruct():
        return Aml().run(open_scan("scan.l.hdr", "norm.n.hdr", ["mu.nii.gz"]).acquire(), CPU)[0]

    first = seconds(reconstruct, repeats), command(RECON), command(IMAGES + "plain.nii.gz")
    note("Listmode to Bq/mL", size, *first)
    pet, mr = read_image(Path("pet.nii.gz")), read_image(Path("t1.nii.gz"))
    aligning = seconds(lambda: register(mr, pet), 1)
    row("Registration of a 1 mm T1", f"{size} counts", aligning, "SimpleITK", seconds(lambda: mattes(mr, pet), 0))
    second = command("register t1.nii.gz --to pet.nii.gz -o mr.nii.gz"), command("run results/subjects/s/mr.nii.gz")
    note("Registration", size, aligning, *second)
    denoising = seconds(lambda: run_denoiser([pet], mr, model, CPU, align=False), repeats)
    third = command("denoise pet.nii.gz --mr t1.nii.gz --no-register -o out.nii.gz"), command(IMAGES + "keepnet.nii.gz")
    note("`keepnet`", size, denoising, *third)
    last = command("denoise pet.nii.gz --mr t1.nii.gz --register -o out.nii.gz")
    shutil.rmtree("results")
    both = first[1][0] + last[0], max(first[1][1], last[1])
    note("All three", size, first[0] + aligning + denoising, both, command(IMAGES + "keepnet.nii.gz"))
    if copies == 1:
        margins = [(n, 344 - length - n) for length in pet.shape[:2] for n in [(344 - length) // 2]]
        shift = np.eye(4)
        shift[:2, 3] = [-low for low, _ in margins]
        write_image(Image(np.pad(pet.data, [*margins, (0, 0)]), pet.affine @ shift), Path("wide.nii.gz"))
        note(
            "`keepnet` on 344x344x127",
            size,
            0,
            command("denoise wide.nii.gz --mr t1.nii.gz --no-register -o out.nii.gz"),
            None,
        )
        note("`info`", size, 0, command("info scan.l.hdr"), None)
        note("`--help`", "", 0, command("--help"), None)


def bootstraps():
    measured = {"levels": "30M", "realisations": 10, "draw": "bootstrap", "reference": "whole-scan"}
    size = make_study(15, "test", measured=measured) + f", {Path('scan.l').stat().st_size / 1e9:.1f} GB"
    began, scan = time.perf_counter(), open_scan("scan.l.hdr", "norm.n.hdr", ["mu.nii.gz"])
    for _ in scan.samples(scan.listmode.frame(), [Draw(1 / 15, seed, replace=True) for seed in range(10)]):
        pass
    library_s = time.perf_counter() - began
    note("Ten bootstraps of 30 M, corrected", size, library_s, None, command("run results/counts/s/30M/1.counts"))
    assert len(list(Path("results/counts/s/30M").iterdir())) == 10


for each in (0.1, 1, 10):
    chain(each)
bootstraps()
shutil.rmtree(HOME)
print("\n| Stage | Prompts | Library, s | Command, s (GB) | Workflow, s (GB) |", "|---" * 5 + "|", *LINES, sep="\n")
