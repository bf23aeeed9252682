"""Time the explorer from gesture to drawn answer, in Chromium through a Jupyter server.

python -m benchmarks.explorer OUTPUT RUN, for a run with two or more encoded snapshots.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.explorer.lab import drag, running_notebook, spot

ROUNDS = 6
NOTEBOOK = """
from pathlib import Path
from dropvae.explorer import explore
from dropvae.store.output import Output
explorer = explore(Output(Path({output!r})), [{run!r}])
explorer.time_s = 1e9
explorer
"""
STOPWATCH = """root => {
  for (const gesture of ["pointerdown", "keydown"])
    root.addEventListener(gesture, () => (window.watch = { start: performance.now() }), true);
  const note = (name) =>
    requestAnimationFrame(() => (watch[name] ??= (performance.now() - watch.start) / 1000));
  new MutationObserver(() => note("first"))
    .observe(root.querySelector(".field"), { childList: true });
  new MutationObserver(() => root.ariaBusy == "false" && note("all"))
    .observe(root, { attributes: true });
}"""


def main(output: str, run: str) -> None:
    code = NOTEBOOK.format(output=str(Path(output).absolute()), run=run)
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, running_notebook(Path(folder), code) as (page, _):
        root = page.locator(".dropvae-explorer[aria-busy=false]")
        field, panel = page.locator(".field"), page.locator(".latent").first
        slider = page.get_by_label("Time", exact=True)
        root.evaluate(STOPWATCH)
        print(root.locator("[role=status]").inner_text())

        def timed(name: str, gesture: Callable[..., object], *arguments: object) -> None:
            gesture(*arguments)
            page.wait_for_function("watch.all")
            seconds[name].append(page.evaluate("[watch.first, watch.all]"))

        for number in range(ROUNDS):
            turn = spot(field, 0.5, 0.5), spot(field, 0.3, 0.5)
            most = spot(panel, 0.25, 0.06), spot(panel, 0.95, 0.8)
            timed("another time", slider.press, "ArrowLeft")
            timed("turn", drag, page, *turn, 1)
            timed("click a cell", page.mouse.click, *spot(field, 0.4 + number / 30, 0.5))
            timed("select nearly all cells", drag, page, *most, 1)
            timed("turn, with that selection", drag, page, *turn, 1)
            timed("another time, with that selection", slider.press, "ArrowRight")
            page.get_by_role("button", name="Clear selection").click()
            page.wait_for_function("watch.all")

    print("| Gesture | First answer (s) | Slowest first answer (s) | Complete (s) |")
    print("|---|---|---|---|")
    for name, times in seconds.items():
        first, complete = np.median(times, axis=0)
        print(f"| {name} | {first:.2f} | {max(times)[0]:.2f} | {complete:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
