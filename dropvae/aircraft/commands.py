"""The commands for measurements. Their work is imported only when one of them runs."""

from pathlib import Path
from typing import Any

import click

from dropvae.options import config_command

_set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a setting."
)


@click.command()
@config_command
@click.option("--check", is_flag=True, help="Only read and filter, and print what is left.")
def aircraft(config: Path, overrides: tuple[str, ...], check: bool) -> None:
    """Compare PCA with an autoencoder on aircraft tables."""
    from dropvae.aircraft.study import AircraftStudy

    study = AircraftStudy(config, overrides)
    if not check:
        _tell(study.run(), study.report)
        return
    selection = study.prepare()
    removed, names = selection.removed, list(study.config.variables)
    click.echo(f"{removed.loc[:, removed.any()].to_string()}\n")
    values = selection.rows[names].agg(["min", "mean", "max"]).T
    click.echo(values.assign(units=[selection.units[name] or "" for name in names]).to_string())


@click.command("aircraft-apply")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("files", nargs=-1, required=True)
@click.option("--output", "-o", required=True, type=click.Path(path_type=Path), help="A CSV file.")
@click.option("--overwrite", is_flag=True, help="Replace the output file if it exists.")
@_set_option
def aircraft_apply(
    model: Path, files: tuple[str, ...], output: Path, overwrite: bool, overrides: tuple[str, ...]
) -> None:
    """Apply a saved aircraft model to new flights."""
    from dropvae.aircraft.output import write_csv
    from dropvae.aircraft.saved import load_aircraft_model
    from dropvae.errors import DropvaeError

    if output.exists() and not overwrite:
        raise DropvaeError(f"{output} exists; choose another name, or pass --overwrite")
    table = load_aircraft_model(model).apply(files, overrides)
    write_csv(output, table)
    click.echo(
        f"{len(table):,} rows, {table['unfamiliar'].mean():.0%} of them unfamiliar; "
        f"mean squared error {table['autoencoder_error'].mean():.3g}\nLatents: {output}"
    )


@click.command("aircraft-demo")
@click.argument("folder", default="dropvae-aircraft-demo", type=click.Path(path_type=Path))
@_set_option
def aircraft_demo(folder: Path, overrides: tuple[str, ...]) -> None:
    """Run the aircraft comparison on cells of the LES sample."""
    from dropvae.aircraft.study import AircraftStudy
    from dropvae.demo import demo_study

    les = demo_study(folder / "les")
    les.extract()
    config = {"output": folder / "bulk", "les": les.config.output, "les_cells": 15_000}
    study = AircraftStudy(config | {"autoencoder": {"epochs": 100}}, overrides)
    _tell(study.run(), study.report)


@click.command("place")
@config_command
def place_command(config: Path, overrides: tuple[str, ...]) -> None:
    """Place measured drop spectra in a trained LES model."""
    from dropvae.aircraft.place import place

    placed = place(config, overrides)
    click.echo("\n".join([*placed.findings, f"Report: {placed.report}"]))


def _tell(summary: dict[str, Any], report: Path) -> None:
    click.echo(
        f"{summary['rows']:,} rows. Test error with {summary['components']} components: "
        f"PCA {summary['pca']['mse']:.3g}, autoencoder {summary['autoencoder']['mse']:.3g}\n"
        f"Report: {report}"
    )


COMMANDS: list[click.Command] = [aircraft, aircraft_apply, aircraft_demo, place_command]
