"""Tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.csv

from dropvae.files import replacing

_FORMULA = r"^([=+\-@\t\r])"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    table = table.set_axis(table.columns.str.replace(_FORMULA, r"'\1", regex=True), axis=1)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].astype("string").str.replace(_FORMULA, r"'\1", regex=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), temporary)
