"""The command line. Each command imports what it needs, so that the others and --help start at once."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any

import click

from lowpet import __version__
from lowpet.errors import InputError, about

FILE = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, 1e6, min_open=True)
_start = click.option("--start", type=float, help="Start of the time window, in seconds.")
_stop = click.option("--stop", type=float, help="End of the time window, in seconds.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_output = click.option("-o", "--output", type=FILE, required=True, help="The image to write, .nii.gz or .nii.")
_device = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        logging.basicConfig(format="Warning: %(message)s")
        try:
            return super().invoke(context)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lowpet")
def main() -> None:
    """From PET listmode data to denoised, quantitative images."""


def _guard(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or its sidecar."""
    from lowpet.io.images import beside

    sidecar = beside(output, ".json").resolve()
    for path in filter(None, inputs):
        shares_sidecar = path.name.lower().endswith((".nii", ".nii.gz")) and beside(path, ".json").resolve() == sidecar
        if shares_sidecar or (output.exists() and path.exists() and output.samefile(path)):
            raise InputError(f"{output}: would overwrite the input {path} or its sidecar; choose another name")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if output.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot be written there; choose another place")


def _number_or_text(value: str) -> int | str:
    """The settings read other numbers from text themselves, but a choice among whole numbers needs one."""
    return int(value) if value.isdecimal() else value


@main.command()
@click.argument("folder", type=FILE)
def init(folder: Path) -> None:
    """Make a study folder with a commented config and an empty table of scans."""
    from lowpet.study.bundle import init_study

    init_study(folder)
    click.echo(f"List your scans in {folder / 'config/scans.tsv'}, or run the demo as it is: 'lowpet run' in {folder}.")


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("snakemake_options", nargs=-1, type=click.UNPROCESSED)
def run(snakemake_options: tuple[str, ...]) -> None:
    """Run the study in this folder, on all cores unless told otherwise. Options go to Snakemake."""
    from lowpet.shipped import ROOT

    placed = ("-c", "--cores", "-j", "--jobs", "--profile", "-e", "--executor")
    local = "SNAKEMAKE_PROFILE" not in os.environ and not any(option.startswith(placed) for option in snakemake_options)
    command = [
        sys.executable,
        "-m",
        "snakemake",
        *(["--cores", "all"] if local else []),
        "--snakefile",
        str(ROOT / "Snakefile"),
    ]
    os.execv(sys.executable, [*command, *snakemake_options])


@main.command()
@click.option("--configfile", type=FILE, help="In place of config/config.yaml.")
@click.option("--size", help="One of the config's sizes, in place of its own choice.")
def check(configfile: Path | None, size: str | None) -> None:
    """List every problem of the study in this folder, before any computing."""
    from lowpet.study.check import CONFIG_FILE, check_study, read_config

    plan = check_study(read_config(configfile or CONFIG_FILE), {"size": size} if size else {})
    click.echo("No problems found.")
    for name in [*plan.phantoms("test"), *plan.scans]:
        scan = plan.scans.get(name)
        found = f"{scan.split or 'no split'}, about {scan.prompts:.3g} prompts" if scan else "test"
        levels = plan.whole_levels(name) + plan.sampled_levels(name)
        labels = dict.fromkeys(label for level in levels for label in plan.methods_at(name, level))
        click.echo(f"{name} ({found}): {', '.join(labels)} at {', '.join(levels)}")


@main.command()
@click.argument("listmode", type=FILE)
@_start
@_stop
@_json
def info(listmode: Path, start: float | None, stop: float | None, as_json: bool) -> None:
    """Count a listmode file's events and show what its header says."""
    from dataclasses import asdict

    from lowpet.io.siemens import read_listmode
    from lowpet.physics.histogram import tally

    scan = read_listmode(listmode)
    with about(listmode):
        frame = scan.frame(start, stop)
        found = tally(scan, [frame.words])
    facts = {
        "scanner": scan.scanner.name,
        "prompts": found.prompts,
        "delayeds": found.delayeds,
        "start_s": frame.start_ms / 1000,
        "duration_s": frame.duration_s,
        "singles_tags": int(found.singles[0].sum()),
        "orientation": scan.orientation,
        "bed_mm": scan.bed_mm,
    } | {key: value for key, value in asdict(scan.tracer).items() if key != "weight_kg"}
    lines = (f"{key:14} {'unknown' if value is None else value}" for key, value in facts.items())
    click.echo(json.dumps(facts, indent=1) if as_json else "\n".join(lines))


@main.command()
@click.argument("listmode", type=FILE)
@click.option("--norm", type=FILE, help="The norm file or its header.")
@click.option("--mu", type=FILE, multiple=True, help="A mu-map or CT. Give the patient's first; several add up.")
@_start
@_stop
@click.option("--frames", help="Make a 4D image: seconds, as '0-60,60-300' or '6x10,4x60'.")
@click.option("--realign-to", type=int, metavar="N", help="Realign the frames to frame N, and write their sum too.")
@click.option("--method", default="osem", show_default=True, help="See 'lowpet methods'.")
@click.option("--iterations", type=int, help="[default: 7 for OSEM]")
@click.option("--subsets", type=int, help="[default: 14]")
@click.option("--psf-mm", type=float, help="FWHM of the PSF; 0 for none.  [default: 2.5]")
@click.option("--voxel-mm", type=click.FloatRange(0.5, 10), default=2.08626, show_default=True, help="Transaxial size.")
@click.option("--keep", type=int, multiple=True, metavar="N", help="Also save iteration N; repeat for more.")
@click.option("--scatter/--no-scatter", default=True, help="Scatter correction, which needs --mu.  [default: on]")
@click.option("--calibration-factor", type=POSITIVE, default=1.0, help="Your site's factor; it multiplies the image.")
@click.option("--weight-kg", type=POSITIVE, help="The patient's weight, for SUV.")
@click.option("--suv", is_flag=True, help="Write body-weight SUV in place of Bq/mL.")
@_device
@_output
def recon(
    listmode: Path,
    norm: Path | None,
    mu: tuple[Path, ...],
    start: float | None,
    stop: float | None,
    frames: str | None,
    realign_to: int | None,
    voxel_mm: float,
    keep: tuple[int, ...],
    scatter: bool,
    calibration_factor: float,
    weight_kg: float | None,
    suv: bool,
    device: Any,
    output: Path,
    **spec: Any,
) -> None:
    """Reconstruct a listmode scan, with every correction that the inputs allow."""
    from lowpet.device import choose_device
    from lowpet.io.images import beside, write_image
    from lowpet.io.scans import open_scan
    from lowpet.methods import make_method
    from lowpet.methods._reconstruction import Reconstruction
    from lowpet.physics.calibration import in_suv
    from lowpet.recon.frames import reconstruct_frames, summed
    from lowpet.study.quantities import parse_frames

    if frames and (start is not None or stop is not None or keep):
        raise InputError("--frames cannot be combined with --start, --stop or --keep")
    if realign_to is not None and not frames:
        raise InputError("--realign-to needs --frames")
    extra = beside(output, "_sum.nii.gz" if frames else "_iterates.nii.gz")
    for path in (output, extra):
        _guard(path, listmode, norm, *mu)
    method = make_method(Reconstruction, {key: value for key, value in spec.items() if value is not None})
    windows, where = parse_frames(frames) if frames else [(start, stop)], choose_device(device)
    scan = open_scan(
        listmode, norm, mu, weight_kg=weight_kg, voxel_mm=voxel_mm, scatter=scatter, calibration=calibration_factor
    )
    with about(listmode):
        parts = [scan.listmode.frame(*window) for window in windows]
        if suv and scan.suv_factor is None:
            raise InputError("SUV needs an image in Bq/mL, the dose and its time in the header, and --weight-kg")
        if frames:
            image = reconstruct_frames(scan, parts, lambda each: method.run(each, where)[0], realign_to)
            second = summed(image) if realign_to else None
        else:
            image, second = method.run(scan.acquire(parts[0]), where, keep)
    for volume, path in ((second, extra), (image, output)):
        if volume is not None:
            write_image(in_suv(volume) if suv else volume, path)


@main.command()
@click.argument("mr", type=FILE)
@click.option("--to", "pet", type=FILE, required=True, help="The PET image.")
@_output
def register(mr: Path, pet: Path, output: Path) -> None:
    """Align an MR image with a PET image, and write it on the PET's grid with an overlay picture."""
    from lowpet.evaluate.figures import overlay
    from lowpet.image.registration import registered
    from lowpet.io.images import beside, read_image, write_image
    from lowpet.io.outputs import write_figure

    _guard(output, mr, pet)
    moving, fixed = read_image(mr), read_image(pet, series=True).mean_frame()
    with about(f"{mr} to {pet}"):
        aligned = registered(moving, fixed)
    write_figure(overlay(aligned, fixed), beside(output, ".png"))
    write_image(aligned, output)


@main.command()
@click.argument("pet", type=FILE)
@click.option("--mr", type=FILE, help="A T1 image on any grid, placed by its affine.")
@click.option("--register", "align", is_flag=True, help="Align the MR with the PET first.")
@click.option("--method", "name", help="See 'lowpet methods'.  [default: the model's, or else keepnet]")
@click.option("--model", "model_file", type=FILE, help="A .safetensors file from a study's models folder.")
@click.option(
    "--psf-pet", type=FILE, help="The scan's reconstruction with resolution modelling, for methods that take both."
)
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the method, such as fwhm_mm=6."
)
@click.option("--uncertainty", type=FILE, help="Also write the half-width of each voxel's 90 % interval, as an image.")
@_device
@_output
def denoise(
    pet: Path,
    mr: Path | None,
    align: bool,
    name: str | None,
    model_file: Path | None,
    psf_pet: Path | None,
    settings: tuple[str, ...],
    uncertainty: Path | None,
    device: Any,
    output: Path,
) -> None:
    """Denoise a PET image or series. The result is on its grid and in its units."""
    from lowpet import denoising
    from lowpet.device import choose_device
    from lowpet.image.registration import register
    from lowpet.io.images import beside, read_image, write_image
    from lowpet.io.models import read_model
    from lowpet.methods import make_method
    from lowpet.methods._denoiser import Denoiser

    _guard(output, pet, mr, psf_pet)
    if uncertainty:
        _guard(uncertainty, pet, mr, psf_pet)
        if beside(uncertainty, "").resolve() == beside(output, "").resolve():
            raise InputError(
                f"--uncertainty {uncertainty}: would overwrite the output or its sidecar; choose another name"
            )
    if align and mr is None:
        raise InputError("--register needs --mr")
    if model_file:
        model = read_model(model_file)
        if settings or (name or model.method.name).lower() != model.method.name:
            raise InputError(
                f"{model_file}: is a {model.method.name} with settings of its own; drop --method and --set"
            )
    else:
        spec = {
            key.strip(): _number_or_text(value.strip()) for key, _, value in (text.partition("=") for text in settings)
        }
        # A setting that only one of the filters has names that filter.
        implied = "gaussian" if "fwhm_mm" in spec else "nlm" if spec.keys() & {"omega", "width"} else "keepnet"
        model = make_method(Denoiser, {"method": name or implied} | spec).untrained()
    pets = [read_image(path, series=True) for path in (pet, psf_pet) if path]
    guide, facts = read_image(mr) if mr else None, {}
    with about(pet):
        if guide and align:
            transform = register(guide, pets[0].mean_frame()).moving_to_fixed
            guide, facts = guide.moved(transform), {"MovingToFixedRAS": transform.tolist()}
        given = pets, guide, model, choose_device(device if model.method.uses_gpu or device == "cuda" else "cpu")
        images = denoising.denoise_with_uncertainty(*given) if uncertainty else [denoising.denoise(*given)]
    for image, path in zip(images, filter(None, (output, uncertainty)), strict=True):
        write_image(image.with_facts(**facts), path)


@main.command()
@_json
def methods(as_json: bool) -> None:
    """List the reconstructions, filters and networks, with their settings."""
    from lowpet.methods import all_methods

    defaults = [kind() for kind in all_methods().values()]
    rows: list[dict[str, Any]] = [
        {
            "name": each.name,
            "reference": each.reference,
            "parameters": each.parameter_count(),
            "settings": each.model_dump(mode="json"),
        }
        for each in defaults
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=1))
        return
    for row in rows:
        click.echo(
            f"{row['name']}: {row['reference']}" + (f"; {row['parameters']:,} parameters" if row["parameters"] else "")
        )
        click.echo("    " + ", ".join(f"{key}={json.dumps(value)}" for key, value in row["settings"].items()))
