"""A sweep over latent size and β, to show whether three dimensions are enough."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.cluster.pool import Pool
from dropvae.files import digest, read_json, write_json
from dropvae.model.feed import sample_cells
from dropvae.model.settings import TrainSettings
from dropvae.progress import log
from dropvae.settings import load_settings
from dropvae.stages.pieces import StoredPieces, split
from dropvae.stages.train import Training, common_bins

LATENTS = (1, 2, 3, 4, 6)
BETAS = (1e-5, 5e-4)


def sweep(
    study: Training, latents: Sequence[int], betas: Sequence[float], pool: Pool
) -> list[dict[str, Any]]:
    """Held-out errors, kept in sweep/ as they come so that a second call does only new ones."""
    from dropvae.analysis.quality import fit_pca
    from dropvae.model.hosts import find_platform
    from dropvae.model.vae import train_vae

    bins = common_bins(study.study, study.threshold)
    training, validation, _ = split(study.study)
    fitted, judged = (
        sample_cells(StoredPieces(part, pool), len(bins), cells=2**17, reads=256)
        for part in (training, validation or training)
    )
    data = [s.record.digest for snapshots in study.study.values() for s in snapshots]
    folder = study.output.root / "sweep"
    path = folder / "sweep.json"
    known = {row["key"]: row for row in read_json(path)} if path.exists() else {}
    rows = []
    for beta, size in product(betas, latents):
        # Colour anchors exist only in three dimensions, and would handicap that size alone.
        changes = {"latents": size, "beta": beta, "anchor": 0}
        settings = load_settings(TrainSettings, study.settings.model_dump() | changes)
        key = digest(data, settings.identity())
        if key not in known:
            log.info(f"sweep: {size} latents, β = {beta:g}")
            platform = find_platform(settings.device)
            fed = StoredPieces(training, pool, platform)
            model = train_vae(fed, StoredPieces(validation, pool), bins, settings)
            pca_errors = np.square(judged - fit_pca(fitted, components=size)(judged)).sum(axis=1)
            known[key] = {
                "latents": size,
                "beta": beta,
                "error": float(model.errors(judged).mean()),
                "pca_error": float(pca_errors.mean()),
                "key": key,
            }
            write_json(path, list(known.values()))
        rows.append(known[key])
    _draw(rows, folder / "sweep.png")
    return rows


def _draw(rows: list[dict[str, Any]], path: Path) -> None:
    from dropvae.plots.quality import plot_sweep
    from dropvae.plots.style import save

    save(plot_sweep(rows), path)
    log.info(f"sweep: the picture is {path}")
