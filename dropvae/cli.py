"""The command line. Each command imports what it needs, so that ``--help`` answers at once."""

import gc
import json
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from dropvae.aircraft.commands import COMMANDS as AIRCRAFT_COMMANDS
from dropvae.errors import DropvaeError, Interrupted
from dropvae.options import config_command
from dropvae.submit import COMMAND as SUBMIT_COMMAND
from dropvae.version import __version__

_STAGES = {
    "rechunk": "Copy every cell to sharded Zarr in fields/.",
    "extract": "Up to the normalised cloudy cells in cells/.",
    "train": "Up to the β-VAE in model/.",
    "encode": "Up to the latents and colours in latents/.",
    "render": "Up to the figures and the report.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dropvae")
def cli() -> None:
    """See where and when rain forms in large-eddy simulations with bin microphysics."""


@cli.command()
@click.argument("folder", default="dropvae-demo", type=click.Path(path_type=Path), metavar="[DIR]")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a setting.")
def demo(folder: Path, overrides: tuple[str, ...]) -> None:
    """Run the whole job on the sample inside the package."""
    from dropvae.demo import demo_study

    root = demo_study(folder, overrides).run().output.root
    click.echo(f"Pictures: {root / 'figures'}\nReport:   {root / 'report.html'}")


@cli.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def inspect(paths: tuple[str, ...]) -> None:
    """Describe a run, and the disk and files that it needs."""
    from dropvae.survey import survey

    click.echo(survey(paths))


@cli.command()
@click.argument("runs", nargs=-1, required=True, metavar="NAME=PATH...")
@click.option(
    "-o",
    "--file",
    "path",
    default="dropvae.toml",
    show_default=True,
    type=click.Path(path_type=Path),
    help="The config to write.",
)
def init(runs: tuple[str, ...], path: Path) -> None:
    """Write a commented config for these runs."""
    from dropvae.starter import write_config

    write_config(path, runs)
    click.echo(f"Wrote {path}")


def _add_stage_command(name: str, stop: str, summary: str) -> None:
    @cli.command(name, help=summary)
    @config_command
    @click.option(
        "--from",
        "start",
        type=click.Choice(list(_STAGES)),
        default="rechunk",
        help="Take earlier stages as they are.",
    )
    def command(config: Path, overrides: tuple[str, ...], start: str) -> None:
        from dropvae.study import Study

        study = Study(config, overrides).run(start=start, stop=stop)
        if sys.stdout.isatty():  # a scheduled run with nothing to do stays silent
            click.echo(f"{study.output.root} is up to date as far as {stop}")


_add_stage_command("run", "render", "Bring everything up to date.")
for _name, _summary in _STAGES.items():
    _add_stage_command(_name, _name, _summary)


@cli.command()
@config_command
@click.option("--json", "as_json", is_flag=True, help="For programs.")
def status(config: Path, overrides: tuple[str, ...], as_json: bool) -> None:
    """Say what is done, stale or waiting, and why."""
    from dropvae.study import Study

    found = Study(config, overrides).status()
    click.echo(json.dumps(found.as_dict(), indent=1) if as_json else found)


cli.add_command(SUBMIT_COMMAND)


@cli.command()
@config_command
@click.option("--latents", multiple=True, type=click.IntRange(1, 32), help="Repeat for each size.")
@click.option("--beta", "betas", multiple=True, type=click.FloatRange(0), help="Repeat for each β.")
def sweep(
    config: Path, overrides: tuple[str, ...], latents: tuple[int, ...], betas: tuple[float, ...]
) -> None:
    """Compare latent sizes and β, beside PCA."""
    from dropvae.stages.sweep import BETAS, LATENTS
    from dropvae.study import Study

    click.echo("latents      beta     error  PCA error")
    for row in Study(config, overrides).sweep(latents or LATENTS, betas or BETAS):
        click.echo("{latents:7d}{beta:10.2g}{error:10.3g}{pca_error:11.3g}".format(**row))


@cli.command()
@config_command
@click.argument("run")
@click.argument("time_s", type=float)
@click.argument("file", type=click.Path(path_type=Path))
def export(config: Path, overrides: tuple[str, ...], run: str, time_s: float, file: Path) -> None:
    """Write one snapshot to a .vtu FILE for ParaView."""
    from dropvae.study import Study

    Study(config, overrides).export(run, time_s, file)


for _command in AIRCRAFT_COMMANDS:
    cli.add_command(_command)


def _stop(number: int, _frame: object) -> NoReturn:
    raise Interrupted(f"stopped by {signal.Signals(number).name}; run again to continue")


def main() -> None:
    gc.set_threshold(50_000)  # at the usual 700, collecting takes a quarter of the time of imports
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, _stop)
    try:
        cli(prog_name="dropvae")
    except DropvaeError as error:
        click.echo(f"dropvae: {error}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        click.echo(f"dropvae: {error}", err=True)
        sys.exit(1)
