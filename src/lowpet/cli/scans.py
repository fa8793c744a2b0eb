"""Commands that read listmode data."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, POSITIVE, guard, guard_series, settings_in
from lowpet.runtime.errors import InputError, about
lazy from lowpet.api._arguments import chosen_device, chosen_model
lazy from lowpet.api.reconstruction import reconstruct
lazy from lowpet.api.scans import open_scan, read_listmode
lazy from lowpet.corrections.units import quantified
lazy from lowpet.formats.dicom import write_series
lazy from lowpet.formats.dicom.writer import check_destination
lazy from lowpet.formats.images import beside, read_image
lazy from lowpet.image.image import Image
lazy from lowpet.methods._reconstruction import Reconstruction
lazy from lowpet.recon.frames import sum_frames
lazy from lowpet.scanner.frame import parse_frames

_FOR_OPEN_SCAN = "voxel_mm scatter trust_mu calibration_factor orientation nuclide dose_mbq injected_s weight_kg"


@click.command()
@click.argument("listmode", type=FILE)
@options.start
@options.stop
@options.orientation
@options.as_json
def info(listmode: Path, start: float | None, stop: float | None, orientation: str | None, as_json: bool) -> None:
    """Count a listmode file's events and show what its header says."""
    scan = read_listmode(listmode, orientation=orientation)
    with about(listmode):
        frame = scan.frame(start, stop)
        found = scan.tally(frame)
    facts = {
        "scanner": scan.scanner.name,
        "prompts": found.prompts,
        "delayeds": found.delayeds,
        "start_s": frame.start_ms / 1000,
        "duration_s": frame.duration_s,
        "singles_tags": int(found.singles[0].sum()),
        "timing_ps": scan.timing_ps,
        "orientation": scan.orientation,
        "bed_mm": scan.bed_mm,
    } | {key: value for key, value in asdict(scan.tracer).items() if key != "weight_kg"}
    lines = (f"{key:14} {'unknown' if value is None else value}" for key, value in facts.items())
    click.echo(json.dumps(facts, indent=1) if as_json else "\n".join(lines))


@click.command()
@click.argument("listmode", type=FILE)
@click.option("--norm", type=FILE, help="The mMR's norm file or its header. PETSIRD holds its own.")
@click.option("--mu", type=FILE, multiple=True, help="A mu-map or CT. Several add up, such as the table's.")
@click.option("--trust-mu", is_flag=True, help="Use the mu-maps as they lie, even if they do not fit the counts.")
@options.start
@options.stop
@click.option("--frames", help="Make a 4D image: seconds, as '0-60,60-300' or '6x10,4x60'.")
@click.option("--realign-to", type=int, metavar="N", help="Realign the frames to frame N, and write their sum too.")
@click.option("--method", "name", help="See 'lowpet methods'.  [default: the model's, or else aml]")
@options.model
@options.settings
@options.plugin
@options.mr
@options.register
@click.option("--iterations", type=int, help="Passes through the counts.  [default: 7]")
@click.option("--subsets", type=int, help="Updates in each iteration.  [default: 14]")
@click.option("--psf-mm", type=float, help="FWHM of the PSF; 0 for none.  [default: 2.5]")
@click.option("--voxel-mm", type=click.FloatRange(0.5, 10), default=2.08626, show_default=True, help="Transaxial size.")
@click.option("--keep", type=int, multiple=True, metavar="N", help="Also save iteration N; repeat for more.")
@click.option("--scatter/--no-scatter", default=True, help="Scatter correction, which needs --mu.  [default: on]")
@click.option("--calibration-factor", type=POSITIVE, default=1.0, help="Your site's factor; it multiplies the image.")
@click.option("--nuclide", help="In place of the file's, such as Ga-68.")
@click.option("--dose-mbq", type=POSITIVE, help="The injected dose, in place of the file's.")
@click.option("--injected-s", type=float, help="The injection's time from the scan's start; -3600 is an hour before.")
@click.option("--weight-kg", type=POSITIVE, help="The patient's weight, for SUV.")
@click.option("--suv", is_flag=True, help="Write body-weight SUV in place of Bq/mL.")
@click.option("--dicom", type=FILE, help="Also write a DICOM PET series, in this new folder.")
@click.option("--dicom-like", type=FILE, help="A series whose patient and study the new one joins.  [default: nobody]")
@options.orientation
@options.device
@options.output
def recon(
    listmode: Path,
    norm: Path | None,
    mu: tuple[Path, ...],
    start: float | None,
    stop: float | None,
    frames: str | None,
    realign_to: int | None,
    name: str | None,
    model_file: Path | None,
    settings: tuple[str, ...],
    mr: Path | None,
    register: bool | None,
    keep: tuple[int, ...],
    suv: bool,
    dicom: Path | None,
    dicom_like: Path | None,
    device: Any,
    output: Path,
    **others: Any,
) -> None:
    """Reconstruct a listmode scan, with every correction that the inputs allow."""
    if frames and (start is not None or stop is not None or keep):
        raise InputError("--frames cannot be combined with --start, --stop or --keep")
    for option, needed, met in (
        ("--realign-to", "--frames", realign_to is None or frames),
        ("--register", "--mr", mr or not register),
        ("--dicom-like", "--dicom", dicom or not dicom_like),
    ):
        if not met:
            raise InputError(f"{option} needs {needed}")
    opening = {key: others.pop(key) for key in _FOR_OPEN_SCAN.split()}
    spec = {key: value for key, value in others.items() if value is not None} | settings_in(settings)
    model = chosen_model(Reconstruction, name, model_file, spec)
    method = cast(Reconstruction, model.method)
    method.check(model, mr is not None, keep)
    extra = beside(output, "_sum.nii.gz" if frames else "_iterates.nii.gz")
    for path in (output, extra):
        guard(path, listmode, norm, mr, model_file, *mu)
    if dicom:
        guard_series(dicom, dicom_like, [output])
        check_destination(dicom, dicom_like)
    given: dict[str, Any] = {"model": model, "mr": mr and read_image(mr), "register": register}
    given |= {"frames": parse_frames(frames) if frames else None, "device": chosen_device(device, method)}
    scan = open_scan(listmode, norm, mu, **opening)
    with about(listmode):
        if suv and (scan.suv_factor is None or not method.is_activity):
            raise InputError("SUV needs an image in Bq/mL, a possible dose and its time, and --weight-kg")
        counts = scan if frames else scan.acquire(start_s=start, stop_s=stop)
        image = reconstruct(counts, realign_to=realign_to, keep=keep and [*keep, method.iteration_count], **given)
        image, second = _final_and_kept(image, keep) if keep else (image, sum_frames(image) if realign_to else None)
        results = {path: each for path, each in ((extra, second), (output, image)) if each is not None}
        results = {path: quantified(each, suv=True) if suv else each for path, each in results.items()}
    for path, result in results.items():
        result.save(path)
    if dicom:
        write_series(image, dicom, dicom_like)


def _final_and_kept(iterates: Image, keep: tuple[int, ...]) -> tuple[Image, Image]:
    """From the kept iterations and the last."""
    facts = {key: value for key, value in iterates.facts.items() if key != "Iterations"}
    kept = iterates.with_data(iterates.data[..., : len(set(keep))]).with_facts(Iterations=sorted(set(keep)))
    return Image(iterates.data[..., -1], iterates.affine, facts), kept
