"""Every other command and call, on a small, a large and a long study."""

import numpy as np

from benchmarks.ingest import paper_case
from benchmarks.inputs import write_case
from benchmarks.measure import Bench, process_seconds, row, seconds, write_config
from benchmarks.stages import long_run, saved_model
from dropvae import Study, load_model
from dropvae.demo import SAMPLE


def calls(bench: Bench) -> None:
    small = _time_all(bench, SAMPLE / "half")
    large = _time_all(bench, write_case(paper_case(bench), bench.folder))
    long = _time_all(bench, long_run(bench, 147))
    for name in small:
        others = f"small {small[name]:.2f} s, 147 × 80² {long[name]:.2f} s"
        row(f"`{name}`", f"large {large[name]:.2f} s", others, "–", "–")
    bench.fresh("linked")
    bench.fresh("out")


def _time_all(bench: Bench, run) -> dict[str, float]:
    config = write_config(bench, run, bench.fresh("out"))
    config.write_text(f"{config.read_text()}model.path = '{saved_model(bench)}'\n")
    study = Study(config).run()
    time_s, scratch = study.output.encoded("a")[-1].time_s, bench.fresh("scratch")
    changes = "onset_threshold=0.06", f"times_s={time_s / 2}", "formats=svg"
    styles = [word for change in changes for word in ("--set", f"render.{change}")]
    commands = {
        "--help": ["--help"],
        "inspect": ["inspect", run],
        "init": ["init", f"a={run}", "-o", scratch / "new.toml"],
        "status": ["status", config],
        "run (nothing to do)": ["run", config],
        "submit --dry-run": ["submit", config, "--dry-run", "--set", "train.seed=1"],
        "export": ["export", config, "a", time_s, scratch / "snapshot.vtu"],
        "render (new threshold)": ["render", config, *styles[:2]],
        "render (new times)": ["render", config, *styles[:4]],
        "render (new format)": ["render", config, *styles],
    }
    times = {f"dropvae {name}": process_seconds("dropvae", *c) for name, c in commands.items()}
    sweep = ["sweep", config, "--latents", 3, "--beta", 1e-5, "--set", "train.steps=3000"]
    times["dropvae sweep (one model, 3,000 steps)"] = process_seconds("dropvae", *sweep)
    model, spectra = study.model, study.cells("a").spectrum.values
    latent = model.encode(spectra)
    functions = {
        "Study": lambda: Study(config),
        "load_model": lambda: load_model(study.output.model),
        "model.encode(all cells)": lambda: model.encode(spectra),
        "model.decode(all cells)": lambda: model.decode(latent),
        "model.rgb(all cells)": lambda: model.rgb(latent),
        "study.fields: one column": lambda: study.fields("a").dsd[-1, :, 3, 3].values,
        "study.cells: mean spectrum": lambda: study.cells("a").spectrum.mean("cell").values,
        "study.latents: one snapshot": lambda: np.asarray(study.latents("a").latent[-1]),
        "study.findings": study.findings,
        "study.explore": study.explore,
        "study.volume": lambda: study.volume("a", time_s),
        "study.status": study.status,
    }
    return times | {name: seconds(function) for name, function in functions.items()}
