"""The command line. Its imports are lazy, so that each command loads only what it needs and --help nothing."""

import logging
from typing import Any

import click

from lowpet import __version__
from lowpet.cli import images, methods, raw, scans, study
from lowpet.runtime.errors import InputError
from lowpet.runtime.startup import spare_the_collector


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        spare_the_collector()
        logging.basicConfig(format="Warning: %(message)s")
        try:
            return super().invoke(context)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        *(study.init, study.run, study.check, methods.methods),
        *(scans.info, scans.recon, raw.convert, raw.simulate, images.register, images.denoise),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="lowpet")
def main() -> None:
    """From PET listmode data to denoised, quantitative images."""
