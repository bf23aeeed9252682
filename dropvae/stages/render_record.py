"""Whether the figures and the report are up to date. Asking loads no plotting library."""

from collections.abc import Sequence
from pathlib import Path

from dropvae.files import digest, read_json, write_json
from dropvae.stages.render_settings import RenderSettings
from dropvae.store.output import Output
from dropvae.version import __version__


def why_render(output: Output, runs: Sequence[str], settings: RenderSettings) -> str:
    path = output.state / "render.json"
    if not path.exists():
        return "not rendered yet"
    record, now = read_json(path), _depends_on(output, runs, settings)
    if changed := [name for name in now if record["depends_on"].get(name) != now[name]]:
        return f"{' and '.join(changed)} changed"
    lost = [name for name in record["files"] if not (output.root / name).exists()]
    return f"{lost[0]} is missing" if lost else ""


def begin_render(output: Output) -> None:
    (output.state / "render.json").unlink(missing_ok=True)


def note_render(
    output: Output, runs: Sequence[str], settings: RenderSettings, paths: Sequence[Path]
) -> None:
    files = [str(path.relative_to(output.root)) for path in paths]
    record = {"depends_on": _depends_on(output, runs, settings), "files": sorted(files)}
    write_json(output.state / "render.json", record)


def _depends_on(output: Output, runs: Sequence[str], settings: RenderSettings) -> dict[str, str]:
    models = [store.layout.model for store in map(output.latents, runs) if store.exists]
    snapshots = [[run, [(s.time_s, s.digest) for s in output.encoded(run)]] for run in runs]
    return {
        "the latents": digest(models, snapshots),
        "[render]": digest(settings.model_dump(mode="json")),
        "dropvae's version": __version__,
    }
