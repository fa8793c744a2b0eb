"""Commands for studies."""

import os
import sys
from pathlib import Path

import click

from lowpet.cli.options import FILE
lazy from lowpet.runtime.shipped import ROOT
lazy from lowpet.study.bundle import init_study
lazy from lowpet.study.check import CONFIG_FILE, check_study, read_config


@click.command()
@click.argument("folder", type=FILE)
def init(folder: Path) -> None:
    """Make a study folder with a commented config and an empty table of scans."""
    init_study(folder)
    click.echo(f"List your scans in {folder / 'config/scans.tsv'}, or run the demo as it is: 'lowpet run' in {folder}.")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("snakemake_options", nargs=-1, type=click.UNPROCESSED)
def run(snakemake_options: tuple[str, ...]) -> None:
    """Run the study in this folder, on all cores unless told otherwise. Options go to Snakemake."""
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


@click.command()
@click.option("--configfile", type=FILE, help="In place of config/config.yaml.")
@click.option("--size", help="One of the config's sizes, in place of its own choice.")
def check(configfile: Path | None, size: str | None) -> None:
    """List every problem of the study in this folder, before any computing."""
    plan = check_study(read_config(configfile or CONFIG_FILE), {"size": size} if size else {})
    click.echo("No problems found.")
    for name in [*plan.phantoms("test"), *plan.scans]:
        scan = plan.scans.get(name)
        found = f"{scan.split or 'no split'}, about {scan.prompts:.3g} prompts" if scan else "test"
        levels = plan.whole_levels(name) + plan.sampled_levels(name)
        labels = dict.fromkeys(label for level in levels for label in plan.methods_at(name, level))
        click.echo(f"{name} ({found}): {', '.join(labels)} at {', '.join(levels)}")
