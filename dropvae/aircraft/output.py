"""An output folder's CSV files and figures."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.csv
from matplotlib.figure import Figure

from dropvae.files import read_json, replacing, write_json
from dropvae.plots.style import save
from dropvae.report.page import Block, Picture

Drawn = tuple[str, Figure, str]  # file name, figure, caption
_FORMULA = r"^([=+\-@\t\r])"


class Gallery:
    """Saves figures, and removes those of an earlier run that are not drawn again."""

    def __init__(self, output: Path) -> None:
        self._folder, self._names = output / "figures", list[str]()

    def __call__(self, drawn: Iterable[Drawn]) -> list[Block]:
        pictures: list[Block] = []
        for name, figure, caption in drawn:
            pictures.append(Picture(save(figure, self._folder / f"{name}.png", ()), caption))
            self._names.append(f"{name}.png")
        return pictures

    def tidy(self) -> None:
        index = self._folder / "index.json"
        earlier = set(read_json(index) if index.exists() else ())
        for path in self._folder.iterdir():
            if path.name in earlier.difference(self._names):
                path.unlink()
        write_json(index, self._names)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    table = table.set_axis(table.columns.str.replace(_FORMULA, r"'\1", regex=True), axis=1)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].astype("string").str.replace(_FORMULA, r"'\1", regex=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), temporary)
