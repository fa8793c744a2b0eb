"""Commands that write PETSIRD."""

from pathlib import Path

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, guard, settings_in
from lowpet.runtime.errors import InputError, about
lazy from lowpet.formats.images import image_files, read_image
lazy from lowpet.formats.mumap import read_mu_map
lazy from lowpet.formats.petsird import is_petsird
lazy from lowpet.formats.petsird.writer import write_petsird
lazy from lowpet.formats.siemens.conversion import described, stretches
lazy from lowpet.formats.siemens.files import read_norm, read_petlink
lazy from lowpet.formats.siemens.wrappers import open_raw
lazy from lowpet.scanner.orientation import scanner_to_ras
lazy from lowpet.scanner.rings import MMR, plain_cylinder
lazy from lowpet.simulate import FULL_COUNTS
lazy from lowpet.simulate.events import EventSimulator
lazy from lowpet.simulate.phantom import on_scanner_grid
lazy from lowpet.study.check import read_config
lazy from lowpet.study.config import parse_config, sized
lazy from lowpet.study.quantities import Level

_output = click.option("-o", "--output", type=FILE, required=True, help="The PETSIRD file to write.")


@click.command()
@click.argument("listmode", type=FILE)
@click.option("--norm", type=FILE, help="The norm file or its header. It becomes the file's efficiencies.")
@options.start
@options.stop
@options.orientation
@_output
def convert(
    listmode: Path, norm: Path | None, start: float | None, stop: float | None, orientation: str | None, output: Path
) -> None:
    """Write a Biograph mMR scan as PETSIRD, without names or dates."""
    if is_petsird(listmode):
        raise InputError(f"{listmode}: is PETSIRD already")
    raws = [open_raw(path) for path in (listmode, norm) if path]
    guard(output, listmode, norm, *(file for raw in raws for file in (raw.header.path, raw.data)), image=False)
    scan = read_petlink(listmode, orientation=orientation)
    scan = scan.with_norm(read_norm(norm)) if norm else scan
    with about(listmode):
        write_petsird(described(scan), stretches(scan, scan.frame(start, stop)), output)


@click.command()
@click.argument("activity", type=FILE)
@click.option("--mu", type=FILE, help="A mu-map or CT. Without one there is no attenuation or scatter.")
@click.option("--counts", default="30M", show_default=True, help="The prompts to expect.")
@click.option("--configfile", type=FILE, help="Take the scanner from this study's phantoms.scanner.")
@click.option(
    "--scanner", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of phantoms.scanner, as timing_ps=400."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@_output
def simulate(
    activity: Path,
    mu: Path | None,
    counts: str,
    configfile: Path | None,
    settings: tuple[str, ...],
    seed: int,
    output: Path,
) -> None:
    """Simulate a scan of an F-18 image in Bq/mL, on the mMR or a plain cylinder, and write it as PETSIRD."""
    guard(output, configfile, *(file for path in (activity, mu) if path for file in image_files(path)), image=False)
    problems: list[str] = []
    typed = {"phantoms": {"scanner": settings_in(settings)}} if settings else {}
    config = parse_config(sized(read_config(configfile) if configfile else {}, typed, problems), problems).phantoms
    if problems:
        raise InputError("; ".join(problems))
    scanner = plain_cylinder(**config.scanner.model_dump()) if config.scanner else MMR
    images = read_image(activity, constant=True), read_mu_map(mu, scanner_to_ras("HFS")) if mu else None
    prompts = Level.parse(counts).counts(FULL_COUNTS)
    with about(activity):
        simulator = EventSimulator(
            *on_scanner_grid(*images, scanner), prompts, scanner, config.reduce, natural_scatter=True
        )
        write_petsird(*simulator.recording(seed), output)
