"""The report of a comparison: findings first, then errors, latent spaces, data and fits."""

from itertools import pairwise
from typing import Any

import pandas as pd

from dropvae.aircraft import figures
from dropvae.aircraft.comparison import Comparison
from dropvae.aircraft.figures import METHODS
from dropvae.aircraft.output import Gallery
from dropvae.report.page import Block, Bullets, Section, Table, write_page


def write_report(comparison: Comparison, summary: dict[str, Any]) -> None:
    config, gallery = comparison.config, Gallery(comparison.config.output)
    unit = "snapshot" if config.les else "flight"
    sections = [
        Section("Findings", [Bullets(_findings(summary, unit))]),
        Section(
            "Reconstruction",
            [*_error_tables(summary, unit), *gallery(figures.error_figures(comparison))],
        ),
    ]
    for method in reversed(METHODS):
        regimes = summary[method]["regimes"]
        blocks = [
            Bullets([f"Regime {r['regime']}: {r['description']}" for r in regimes]),
            _regime_table(comparison, regimes, unit),
            *gallery(figures.regime_figures(comparison, method, regimes)),
            *gallery(figures.latent_figures(comparison, method)),
        ]
        sections.append(Section(f"{METHODS[method]}: latent space", blocks))
    data = [*_data_tables(comparison, unit), *gallery(figures.data_figures(comparison))]
    fits = [*_fit_tables(comparison, summary), *gallery(figures.fit_figures(comparison))]
    files = Table(["File", "Use"], list(summary["files"].items()))
    sections += [Section("Data", data), Section("Fits", fits), Section("Files", [files])]
    subject = "bulk variables of LES cells" if config.les else "aircraft measurements"
    subtitle = f"{summary['rows']:,} rows of {subject} · dropvae {summary['version']}"
    write_page(config.output / "report.html", "PCA against an autoencoder", sections, subtitle)
    gallery.tidy()


def _findings(summary: dict[str, Any], unit: str) -> list[str]:
    pca, autoencoder, size = summary["pca"], summary["autoencoder"], summary["components"]
    read = sum(flight["read"] for flight in summary["flights"].values())
    giving = sum(flight["kept"] > 0 for flight in summary["flights"].values())
    findings = [
        f"{summary['rows']:,} of {read:,} rows are kept, from {giving} of "
        f"{len(summary['flights'])} {unit}s."
    ]
    for key, rows in (
        ("mse_random_split", "random test rows"),
        ("mse_unseen_flights", f"unseen {unit}s"),
    ):
        if autoencoder[key] is not None:
            findings.append(
                f"On {rows}, the mean squared error with {size} components is "
                f"{autoencoder[key]:.3g} for the autoencoder and {pca[key]:.3g} for PCA."
            )
    if None not in (autoencoder["mse_random_split"], autoencoder["mse_unseen_flights"]):
        findings[-1] += f" Expect this of new data: rows of one {unit} are near-duplicates."
    skipped = {fit["skipped"] for fit in summary["split"]["other"] if "skipped" in fit}
    findings += [f"The other split could not be fitted: {reason}." for reason in sorted(skipped)]
    minka = (
        f"; Minka's rule would keep {pca['minka_components']}" if pca["minka_components"] else ""
    )
    share = sum(pca["explained_variance"][:size])
    findings.append(f"{size} principal components explain {share:.1%} of the variance{minka}.")
    if len(regimes := autoencoder["regimes"]) > 1:
        listed = "; ".join(f"{found['description']} ({found['share']:.0%})" for found in regimes)
        findings.append(f"The autoencoder's latent space has {len(regimes)} regimes: {listed}.")
    else:
        findings.append(
            "The autoencoder's latent space has no gaps; set regimes.count to divide it."
        )
    if dead := autoencoder["dead_nodes"]:
        findings.append(
            f"{dead} of {size} nodes are dead. Use a linear bottleneck or another seed."
        )
    return findings


def _error_tables(summary: dict[str, Any], unit: str) -> list[Block]:
    pca, autoencoder = summary["pca"], summary["autoencoder"]
    rows = [
        [name, error, autoencoder["mse_by_variable"][name]]
        for name, error in pca["mse_by_variable"].items()
    ]
    rows.append(["Mean", pca["mse"], autoencoder["mse"]])
    by = unit if summary["split"]["by"] == "flight" else "row"
    caption = f"Mean squared error on the test rows, in normalised units, with a split by {by}."
    tables: list[Block] = [Table(["Variable", "PCA", "Autoencoder"], rows, caption)]
    if folds := [fit for fit in summary["split"]["other"] if "rows" in fit]:
        rows = [
            [
                ", ".join(f["flights"]) if by == "row" else "random rows",
                f["rows"],
                *map(f.get, METHODS),
            ]
            for f in folds
        ]
        caption = "Both methods fitted afresh on the other kind of split."
        tables.append(Table(["Tested on", "Rows", "PCA", "Autoencoder"], rows, caption))
    return tables


def _regime_table(comparison: Comparison, regimes: list[dict[str, Any]], unit: str) -> Table:
    names = comparison.config.fitted
    header = [f"{name} {figures.units_of(comparison, name)}".strip() for name in names]
    rows = [
        [
            r["regime"],
            f"{r['share']:.1%}",
            r["flights"],
            *r["median"].values(),
        ]
        for r in regimes
    ]
    caption = "Regimes, with the median of each variable."
    return Table(["Regime", "Rows", f"{unit.title()}s", *header], rows, caption)


def _data_tables(comparison: Comparison, unit: str) -> list[Block]:
    def steps(name: str) -> str:
        variable, scale = comparison.config.variables[name], comparison.model.scales.get(name)
        done = [
            variable.factor != 1 and f"times {variable.factor:g}",
            variable.keep and "kept from {:g} to {:g}".format(*variable.keep),
            variable.binarise is not None and f"1 from {variable.binarise:g}, else 0",
            scale and scale.power is not None and f"Box–Cox, λ = {scale.power:.2f}",
            not variable.fit and "not fitted",
        ]
        return "; ".join(step for step in done if isinstance(step, str))

    def by_flight(frame: pd.DataFrame, caption: str) -> Table:
        return Table([unit.title(), *frame.columns], list(frame.itertuples()), caption)

    variables = [
        [name, " or ".join(variable.column), figures.units_of(comparison, name), steps(name)]
        for name, variable in comparison.config.variables.items()
    ]
    removed = comparison.selection.removed
    removed = removed.loc[:, removed.any()]
    removed = pd.concat([removed, removed.sum().to_frame("All").T])
    return [
        Table(["Variable", "Column", "Units", "Steps"], variables),
        by_flight(removed, "Rows read, removed by each step that removed any, and kept."),
        by_flight(
            comparison.selection.availability.map("{:.0%}".format),
            "The share of rows in which each variable has a value, before any step.",
        ),
    ]


def _fit_tables(comparison: Comparison, summary: dict[str, Any]) -> list[Block]:
    recipe, widths = comparison.searched.recipe, figures.layer_widths(comparison)
    roles = [
        *[("encoder", recipe.activation)] * len(recipe.encoder),
        ("bottleneck", recipe.bottleneck),
        *[("decoder", recipe.activation)] * len(recipe.decoder),
        ("output", "linear"),
    ]
    layers: list[list[Any]] = [
        [*role, b, (a + 1) * b] for role, (a, b) in zip(roles, pairwise(widths), strict=True)
    ]
    training = (
        f"{recipe.optimiser} at {recipe.learning_rate:g} ({recipe.schedule}), batches of "
        f"{recipe.batch}, {summary['autoencoder']['epochs']} epochs, seed {summary['seed']}"
    )
    loss = f"squared error, times {recipe.penalty:g} above {recipe.threshold:g}"
    pca = comparison.model.pca
    methods = [
        ["Mapping", "linear", "non-linear"],
        ["Components", "orthogonal, by falling variance", "in no order"],
        [
            "Weights",
            f"{pca.axes.size + pca.mean.size:,}",
            f"{sum(layer[-1] for layer in layers):,}",
        ],
        ["Loss", "squared error", "squared error" if recipe.penalty == 1 else loss],
        ["Fitted by", "singular value decomposition", training],
    ]
    tables: list[Block] = [
        Table(["", "PCA", "Autoencoder"], methods),
        Table(["Layer", "Activation", "Units", "Weights"], layers, f"After {widths[0]} inputs."),
    ]
    if trials := comparison.searched.hyperband:
        rows = [
            [
                *(" → ".join(map(str, t[side])) for side in ("encoder", "decoder")),
                t["epochs"],
                t["mse"],
            ]
            for t in sorted(trials, key=lambda t: (t["mse"] is None, -t["epochs"], t["mse"]))[:20]
        ]
        caption = f"The best of {len(trials)} Hyperband trials. The first is used."
        tables.append(Table(["Encoder", "Decoder", "Epochs", "Validation error"], rows, caption))
    return tables
