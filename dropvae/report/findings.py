"""The words and tables of the LES report, from the numbers in ``summary.json`` alone."""

from collections.abc import Iterator, Mapping

from dropvae.analysis.pathway import LEAST_RAINING_CELLS, STAGES
from dropvae.plots.quality import METHODS
from dropvae.plots.style import clock
from dropvae.report.figures import MOST_RUNS
from dropvae.report.numbers import Numbers
from dropvae.report.page import Block, Bullets, Picture, Player, Section, Table, number

_CAPTIONS = {
    "clouds": "Every cloudy cell in the colour of its latent. One colour scale serves all runs "
    "and times.",
    "clouds_progress": "The cloud field by progress along the pathway.",
    "sections": "From above, from the side, and cut through the plane with the most rain water.",
    "colour_legend": "What the colours mean: the mean spectrum of the cells of each colour. Rain "
    "lies to the right of the dotted line.",
    "composition": "Each level's cloudy cells, sorted by hue at one saturation and brightness. "
    "Levels with very few cells are blank.",
    "composition_progress": "Each level's cloudy cells, sorted by progress along the pathway.",
    "latent_space": "Cells of all runs and times in latent space. A red arrow marks the pathway.",
    "pathway_spectra": "The mean of the nearest observed spectra at each point of the pathway.",
    "run_pathways": "The pathway that each run traces from its own cells alone.",
    "onset": "Dashed lines mark the threshold. Between snapshots, times are interpolated.",
    "time_height": "Means over each level through time. Clear levels are blank.",
    "drivers_latent": "Means over cells in a plane of latent space. A pathway starts at its dot.",
    "drivers_pathway": "Means over each run's cells along the pathway.",
    "mass_flux": "Updraft times liquid water, averaged over each level and all snapshots. The "
    "drops' own fall is not in it.",
    "training": "The model's error through training, beside the baselines.",
}
_SCORES = {
    "error": "Error",
    "raining_error": "Error, raining cells",
    "wasserstein": "Wasserstein (ln D)",
    "number_error": "Number (median, relative)",
    "effective_radius_error_um": "Effective radius (µm)",
    "rain_fraction_error": "Rain fraction",
}


def sections(numbers: Numbers, pngs: Mapping[str, bytes], player: Player) -> list[Section]:
    def pictures(*names: str) -> list[Block]:
        return [Picture(pngs[name], _CAPTIONS[name]) for name in names if name in pngs]

    parts: dict[str, list[Block]] = {
        "Findings": [Bullets(list(_findings(numbers))), *pictures("clouds")],
        "Through time": [player, *pictures("colour_legend", "composition", "sections")],
        "Onset and pace": [*_onset(numbers), *pictures("onset", "time_height")],
        "Pathway": [
            *_pathway(numbers),
            *pictures("latent_space", "pathway_spectra", "run_pathways"),
        ],
        "Colour-blind-safe views": pictures("clouds_progress", "composition_progress"),
        "Drivers": [
            *_drivers(numbers),
            *pictures("drivers_pathway", "drivers_latent", "mass_flux"),
        ],
        "Model quality": [*_quality(numbers), *pictures("training")],
        "Provenance": _provenance(numbers),
    }
    if len(_seen(numbers)) > MOST_RUNS:
        parts["Findings"].append(f"Figures with a panel for each run show the first {MOST_RUNS}.")
    return [Section(title, blocks) for title, blocks in parts.items() if blocks]


def _time(time_s: float | None, otherwise: str = "never") -> str:
    if time_s is None:
        return otherwise
    return clock(round(time_s / 60) * 60 if abs(time_s) >= 300 else time_s)


def _percent(share: float) -> str:
    return f"{number(100 * share)}%"


def _seen(numbers: Numbers) -> dict[str, Numbers]:
    return {name: run for name, run in numbers["runs"].items() if run["snapshots"]}


def _findings(numbers: Numbers) -> Iterator[str]:
    pathway, runs = numbers["pathway"], _seen(numbers)
    if not pathway:
        yield (
            "There is no rain, so there is no precipitation pathway and no onset: fewer than "
            f"{LEAST_RAINING_CELLS} sampled cells have over half their water in rain drops."
        )
    else:
        raining = {name: run for name, run in runs.items() if run["onset_s"] is not None}
        for name, run in sorted(raining.items(), key=lambda item: item[1]["onset_s"]):
            verb = "is already falling at" if run["rains_from_the_start"] else "sets in at"
            check = _time(run["rain_water_onset_s"])
            yield f"In {name}, rain {verb} {_time(run['onset_s'])} (by rain-water share: {check})."
        for name in (name for name in runs if name not in raining):
            yield f"In {name}, rain has not set in by {_time(runs[name]['last_time_s'])}."
        first, last = pathway["diameter_um"][0], pathway["diameter_um"][-1]
        yield f"From cloud to rain, the mean diameter goes from {first:,.0f} to {last:,.0f} µm."
        yield from _likeness(numbers)
    held_out = "held_out" in numbers["quality"]
    scores = numbers["quality"]["held_out" if held_out else "all"]
    yield (
        f"Three latents reproduce {'held-out' if held_out else 'the'} spectra with an error of "
        f"{number(scores['vae']['error'])}; three principal components give "
        f"{number(scores['pca']['error'])}."
    )
    yield from (
        f"{name} has no finished snapshot yet." for name in numbers["runs"] if name not in runs
    )


def _likeness(numbers: Numbers) -> Iterator[str]:
    for pair in numbers["comparisons"]:
        if pair["first"] == numbers["comparisons"][0]["first"] and pair["lag_s"] is not None:
            lag = f"{_time(abs(pair['lag_s']))} {'behind' if pair['lag_s'] >= 0 else 'ahead of'}"
            yield f"Along the pathway, {pair['second']} is {lag} {pair['first']}."
    pairs = [pair for pair in numbers["comparisons"] if pair["separation_share"] is not None]
    scatter = numbers["pathway"]["cell_scatter"]
    if pairs and scatter is not None:
        worst = max(pairs, key=lambda pair: pair["separation"])
        verdict = "The runs take one route to rain"
        if worst["separation"] > scatter:
            verdict = "The runs' routes to rain differ"
        yield (
            f"{verdict}: their own pathways lie up to {number(worst['separation'])} latent units "
            f"apart ({_percent(worst['separation_share'])} of the pathway's length), and cells "
            f"scatter about it by {number(scatter)}."
        )


def _onset(numbers: Numbers) -> list[Block]:
    runs, threshold = _seen(numbers), numbers["render"]["onset_threshold"]
    steps = [row["threshold"] for row in next(iter(runs.values()))["sensitivity"]]
    rules = {"onset_s": "cells in the rain stages", "rain_water_onset_s": "rain-water share"}
    blocks: list[Block] = [
        f"Onset is when {_percent(threshold)} of a run's cloudy cells are first in the pathway's "
        "rain stages. As a check that needs no model, the same threshold is put on the share of "
        "the liquid water that is rain.",
        Table(
            ["Run", "Rule", *map(_percent, steps)],
            [
                [name, rule, *(_time(row[key]) for row in run["sensitivity"])]
                for key, rule in rules.items()
                for name, run in runs.items()
            ],
            "Onset at each threshold",
        ),
    ]
    if numbers["comparisons"]:
        header = ["Run", "Against", "Onset lag", "Lag along the pathway", "Relative pace"]
        rows = [
            [
                pair["second"],
                pair["first"],
                _time(pair["onset_lag_s"], "–"),
                _time(pair["lag_s"], "–"),
                pair["pace"],
                pair["separation"],
            ]
            for pair in numbers["comparisons"]
        ]
        caption = (
            "A pace below 1 is slower. Where a run crosses the pathway within a few snapshots, "
            "the pace is rough."
        )
        blocks.append(Table([*header, "Separation (latent units)"], rows, caption))
    return blocks


def _pathway(numbers: Numbers) -> list[Block]:
    pathway = numbers["pathway"]
    if not pathway:
        return ["There is no rain, so there is no pathway."]
    return [
        "The pathway follows the ridge along which latent density grows, from the earliest cloud "
        f"to the farthest rain. Its spectra are means of the {pathway['neighbours']:,} nearest "
        f"sampled cells. Its rain stages hold {_percent(pathway['raining_cells_in_rain_stages'])} "
        "of the cells with over half their water in rain drops.",
        Table(
            ["Stage", "From progress", "Cells (%)", "Mean diameter (µm)", "Rain fraction"],
            [
                [name, s["start"], 100 * s["cell_share"], s["diameter_um"], s["rain_fraction"]]
                for name, s in pathway["stages"].items()
            ],
        ),
    ]


def _drivers(numbers: Numbers) -> list[Block]:
    rows = [
        [d["long_name"], d["units"], *d["by_stage"].values()] for d in numbers["drivers"].values()
    ]
    return [Table(["Mean of", "Units", *STAGES], rows)] if rows else []


def _quality(numbers: Numbers) -> list[Block]:
    quality = numbers["quality"]
    sets = {
        "held_out": f"Cells held out of training ({quality['sampled_held_out_cells']:,} sampled)",
        "all": f"All cells ({quality['sampled_cells']:,} sampled)",
    }
    kl = ", ".join(map(number, quality["kl_per_dimension"]))
    return [
        "Each method keeps three numbers a cell. The error is the mean of Σ(x − x̂)² for spectra of "
        "unit mass; the last four columns are absolute errors of what the spectrum implies. "
        f"The KL divergence per latent dimension is {kl} nats.",
        *(
            Table(
                ["Method", *_SCORES.values()],
                [[METHODS[m], *(s[key] for key in _SCORES)] for m, s in quality[name].items()],
                caption,
            )
            for name, caption in sets.items()
            if name in quality
        ),
    ]


def _provenance(numbers: Numbers) -> list[Block]:
    runs = [
        [
            name,
            "; ".join(run["sources"]),
            run["grid"],
            run["snapshots"],
            f"{clock(run['first_time_s'])} to {clock(run['last_time_s'])}",
            run["cloud_threshold"],
            run["cloudy_cells"],
        ]
        for name, run in _seen(numbers).items()
    ]
    train = dict(numbers["train"])
    train = train.pop("settings", {}) | train
    facts = [
        ["dropvae version", numbers["version"]],
        ["model", numbers["model"]["fingerprint"]],
        ["bins", numbers["model"]["bins"]],
        *([f"training: {key.replace('_', ' ')}", number(value)] for key, value in train.items()),
    ]
    header = ["Run", "Source", "Grid", "Snapshots", "Times", "Cloudy above (kg/kg)", "Cloudy cells"]
    return [
        Table(header, runs),
        Table(["What", "Value"], facts),
        "The numbers on this page are in summary.json, and the curves in tables/ and pathway.json.",
    ]
