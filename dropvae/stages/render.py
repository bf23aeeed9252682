"""The render stage: from kept summaries to findings, figures, tables and the report."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import xarray as xr

from dropvae.analysis.findings import Findings, find
from dropvae.analysis.pathway import save_pathway
from dropvae.cluster.pool import Pool
from dropvae.errors import InputError
from dropvae.files import write_bytes, write_json
from dropvae.model.saved import Model, load_model
from dropvae.plots.style import KINDS
from dropvae.report.figures import Gallery
from dropvae.report.findings import sections
from dropvae.report.numbers import driver_tables, study_numbers
from dropvae.report.page import write_page
from dropvae.stages.reduce import Reduced, reduce_runs, remove_stale
from dropvae.stages.render_settings import RenderSettings
from dropvae.store.output import Output
from dropvae.threads import one_blas_thread
from dropvae.version import __version__

TABLE_FORMAT = 1
_NOT_IN_NETCDF = re.compile(r"[^A-Za-z0-9_ ]")  # a carried variable may be called θ


def render(output: Output, runs: Sequence[str], settings: RenderSettings, pool: Pool) -> list[Path]:
    """Write figures/, tables/, pathway.json, summary.json and report.html. Returns the files."""
    model = load_model(output.model)
    reduced = reduce_runs(output, runs, model, pool)
    remove_stale(output, reduced)
    findings = _find(reduced, model, settings)
    layouts = {name: reduced[name][0].snapshot.cells.layout for name in findings.runs}
    units = {name: unit for layout in layouts.values() for name, unit in layout.units.items()}
    drivers = driver_tables(findings, units)

    with one_blas_thread():
        numbers = study_numbers(findings, model, drivers, runs)
    numbers["render"] = settings.model_dump(mode="json")
    for name, layout in layouts.items():
        numbers["runs"][name] |= {
            "grid": str(layout.grid),
            "sources": [absolute for absolute, _ in layout.locations],
            "cloud_threshold": reduced[name][-1].snapshot.cells.record.threshold,
        }

    tables = {f"run_{name}": run.series for name, run in findings.runs.items()} | drivers
    _write_tables(output.root / "tables", tables, model)
    save_pathway(output.root / "pathway.json", findings.pathway, model.fingerprint)
    gallery = Gallery(findings, {name: reduced[name] for name in findings.runs}, model)
    folder = output.root / "figures"
    pictures = gallery.draw(
        folder, drivers, numbers["quality"], settings.times_s, settings.formats, pool
    )
    if settings.animation:
        write_bytes(folder / "clouds.gif", gallery.film())
    else:
        (folder / "clouds.gif").unlink(missing_ok=True)
    write_json(output.root / "summary.json", numbers)
    write_page(
        output.root / "report.html",
        "Where and when rain forms",
        sections(numbers, pictures, gallery.player()),
        subtitle=f"Runs: {', '.join(runs)}",
    )
    return [
        *(output.root / name for name in ("pathway.json", "summary.json", "report.html")),
        *(output.root / "tables" / f"{name}.nc" for name in tables),
        *([folder / "clouds.gif"] if settings.animation else []),
        *(p for name in pictures for k in KINDS if (p := folder / f"{name}.{k}").exists()),
    ]


def load_findings(
    output: Output,
    runs: Sequence[str],
    settings: RenderSettings | None = None,
    pool: Pool | None = None,
) -> Findings:
    """The pathway, onsets and a sample of cells of an encoded study, without drawing.

    A cluster starts only if some snapshots have no summary yet.
    """
    model = load_model(output.model)
    with Pool() as own:
        reduced = reduce_runs(output, runs, model, pool or own)
    return _find(reduced, model, settings or RenderSettings())


def _find(
    runs: Mapping[str, Sequence[Reduced]], model: Model, settings: RenderSettings
) -> Findings:
    if not any(r.snapshot.cells.record.cloudy_cells for run in runs.values() for r in run):
        raise InputError(f"no encoded snapshot of {', '.join(runs)} has a cloudy cell to draw")
    readers = {name: [r.summary for r in run] for name, run in runs.items() if run}
    with one_blas_thread():
        return find(readers, model.bins, settings.onset_threshold)


def _write_tables(folder: Path, tables: Mapping[str, xr.Dataset], model: Model) -> None:
    about = {"format": TABLE_FORMAT, "dropvae_version": __version__, "model": model.fingerprint}
    for name, table in tables.items():
        plain = {v: _NOT_IN_NETCDF.sub(lambda m: f"u{ord(m[0]):04x}", str(v)) for v in table}
        data = table.rename_vars(plain).assign_attrs(about).to_netcdf(engine="scipy")
        write_bytes(folder / f"{name}.nc", bytes(data))
    for path in [*folder.glob("run_*.nc"), *folder.glob("drivers_*.nc")]:
        if path.stem not in tables and b"dropvae_version" in path.read_bytes():
            path.unlink()
