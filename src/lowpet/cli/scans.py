"""Commands that read listmode data."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, POSITIVE, guard, settings_in
from lowpet.runtime.errors import InputError, about
lazy from lowpet.api.guided import Guided
lazy from lowpet.api.scans import open_scan, read_listmode
lazy from lowpet.corrections.suv import in_suv
lazy from lowpet.formats.images import beside, read_image, write_image
lazy from lowpet.methods import make_method, methods_of
lazy from lowpet.methods._reconstruction import Reconstruction
lazy from lowpet.projectors.devices import choose_device
lazy from lowpet.recon.frames import reconstruct_frames, summed
lazy from lowpet.study.quantities import parse_frames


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
@click.option("--mu", type=FILE, multiple=True, help="A mu-map or CT. Give the patient's first; several add up.")
@click.option("--trust-mu", is_flag=True, help="Use the mu-maps as they lie, even if they do not fit the counts.")
@options.start
@options.stop
@click.option("--frames", help="Make a 4D image: seconds, as '0-60,60-300' or '6x10,4x60'.")
@click.option("--realign-to", type=int, metavar="N", help="Realign the frames to frame N, and write their sum too.")
@click.option("--method", "name", help="See 'lowpet methods'.  [default: the model's, or else osem]")
@options.model
@options.settings
@options.mr
@options.register
@click.option("--iterations", type=int, help="[default: 7 for OSEM]")
@click.option("--subsets", type=int, help="[default: 14]")
@click.option("--psf-mm", type=float, help="FWHM of the PSF; 0 for none.  [default: 2.5]")
@click.option("--voxel-mm", type=click.FloatRange(0.5, 10), default=2.08626, show_default=True, help="Transaxial size.")
@click.option("--keep", type=int, multiple=True, metavar="N", help="Also save iteration N; repeat for more.")
@click.option("--scatter/--no-scatter", default=True, help="Scatter correction, which needs --mu.  [default: on]")
@click.option("--calibration-factor", type=POSITIVE, default=1.0, help="Your site's factor; it multiplies the image.")
@click.option("--weight-kg", type=POSITIVE, help="The patient's weight, for SUV.")
@click.option("--suv", is_flag=True, help="Write body-weight SUV in place of Bq/mL.")
@options.orientation
@options.device
@options.output
def recon(
    listmode: Path,
    norm: Path | None,
    mu: tuple[Path, ...],
    trust_mu: bool,
    start: float | None,
    stop: float | None,
    frames: str | None,
    realign_to: int | None,
    name: str | None,
    model_file: Path | None,
    settings: tuple[str, ...],
    mr: Path | None,
    align: bool,
    voxel_mm: float,
    keep: tuple[int, ...],
    scatter: bool,
    calibration_factor: float,
    weight_kg: float | None,
    suv: bool,
    orientation: str | None,
    device: Any,
    output: Path,
    **spec: Any,
) -> None:
    """Reconstruct a listmode scan, with every correction that the inputs allow."""
    if frames and (start is not None or stop is not None or keep):
        raise InputError("--frames cannot be combined with --start, --stop or --keep")
    if realign_to is not None and not frames:
        raise InputError("--realign-to needs --frames")
    spec = {key: value for key, value in spec.items() if value is not None} | settings_in(settings)
    method: Reconstruction | Guided
    if model_file is None and (name := (name or "osem").lower()) not in Guided.names():
        if name not in methods_of(Reconstruction):
            known = ", ".join([*methods_of(Reconstruction), *Guided.names()])
            raise InputError(f"method: {name!r} is not a reconstruction; choose from {known}")
        if mr or align:
            raise InputError(f"{name} does not use an MR; drop --mr, or choose mapem-bowsher or kem")
        method = make_method(Reconstruction, {"method": name} | spec)
    else:
        if keep or realign_to is not None or (align and not mr):
            raise InputError("this method takes neither --keep nor --realign-to, and --register needs --mr")
        method = Guided(options.chosen_model(name, model_file, spec), read_image(mr) if mr else None)
    if realign_to is not None and not method.is_activity:
        raise InputError(f"--realign-to needs images of the activity, and {method.name} gives none")
    extra = beside(output, "_sum.nii.gz" if frames else "_iterates.nii.gz")
    for path in (output, extra):
        guard(path, listmode, norm, mr, model_file, *mu)
    windows, where = parse_frames(frames) if frames else [(start, stop)], choose_device(device)
    scan = open_scan(
        listmode,
        norm,
        mu,
        weight_kg=weight_kg,
        orientation=orientation,
        voxel_mm=voxel_mm,
        scatter=scatter,
        trust_mu=trust_mu,
        calibration=calibration_factor,
    )
    with about(listmode):
        parts = [scan.listmode.frame(*window) for window in windows]
        if suv and (scan.suv_factor is None or not method.is_activity):
            raise InputError("SUV needs an image in Bq/mL, the dose and its time in the header, and --weight-kg")
        if align and isinstance(method, Guided):
            method = method.registered(scan.acquire(None if frames else parts[0]), where)
        if frames:
            image = reconstruct_frames(scan, parts, lambda each: method.run(each, where)[0], realign_to)
            second = summed(image) if realign_to else None
        else:
            image, second = method.run(scan.acquire(parts[0]), where, keep)
    for volume, path in ((second, extra), (image, output)):
        if volume is not None:
            write_image(in_suv(volume) if suv else volume, path)
