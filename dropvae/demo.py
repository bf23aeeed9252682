"""The study of the sample that ships inside the package."""

import os
from collections.abc import Iterable
from pathlib import Path

from dropvae.study import Study

SAMPLE = Path(__file__).parent / "sample"
RUNS = ("half", "base", "double")
STEPS = 3000


def demo_study(
    folder: str | os.PathLike[str] = "dropvae-demo", overrides: Iterable[str] = ()
) -> Study:
    """Three small ATEX runs at half, base and double aerosol, with ``folder`` as the output."""
    runs = {name: SAMPLE / name for name in RUNS}
    return Study({"output": folder, "runs": runs, "train": {"steps": STEPS}}, overrides)
