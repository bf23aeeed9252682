"""Reading a source whole, and comparing a reader with the arrays that were written."""

import numpy as np

from dropvae.sources.discover import find_snapshots

ALL = slice(None)


def open_only(location):
    (snapshot,) = find_snapshots([str(location)])
    return snapshot.open()


def read_all(location):
    reader = open_only(location)
    return reader.read(ALL, ALL, list(reader.variables))


def assert_holds(reader, dsd, variables, x=ALL, y=ALL):
    spectra, state = reader.read(x, y, list(variables))
    np.testing.assert_array_equal(spectra, dsd[:, x, y].astype(np.float32), strict=True)
    for got, values in zip(state, variables.values(), strict=True):
        np.testing.assert_array_equal(got, values[x, y].astype(np.float32), strict=True)
