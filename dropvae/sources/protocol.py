"""What every input layout offers: snapshots that are cheap to list, and readers of blocks."""

from collections.abc import Generator, Mapping, Sequence
from typing import Protocol

import numpy as np

from dropvae.bins import Bins
from dropvae.grid import Grid

Plane = tuple[int | str, np.ndarray]  # a bin's index or a variable's name, and its (x, y, z)


class Reader(Protocol):
    """One snapshot whose headers have been read and checked. It pickles and holds no open file."""

    @property
    def grid(self) -> Grid: ...

    @property
    def bins(self) -> Bins: ...

    @property
    def variables(self) -> Mapping[str, str]:
        """The units of each 3-D variable other than the bins; empty where the source has none."""

    @property
    def tile(self) -> tuple[int, int]:
        """The columns in x and y that are decoded together. (1, 1) where any slice is cheap."""

    @property
    def staggered(self) -> bool:
        """Whether u, v and w lie on cell faces, index i being the face after cell i."""

    @property
    def in_memory(self) -> bool:
        """Whether it holds the data itself, and so is too large to send with every task."""

    def read(
        self, x: slice, y: slice, names: Sequence[str] = (), *, dsd: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whole columns as float32: the bins (bin, x, y, z) in kg/kg, and (name, x, y, z).

        With ``dsd=False`` the first array has no bins. Values are finite and bins are not
        negative; anything else raises an InputError that names the file and the cause.
        """

    def stream(
        self, x: slice, y: slice, names: Sequence[str] = ()
    ) -> tuple[np.ndarray, np.ndarray, Generator[Plane]]:
        """The arrays of `read`, still empty, and a generator that fills them.

        It yields the variables and then the bins, each as soon as it is complete.
        """


class Snapshot(Protocol):
    """One output time of a run, as far as a directory listing tells. It pickles."""

    @property
    def time_s(self) -> float:
        """Rounded to the millisecond. It identifies the snapshot within its run."""

    @property
    def location(self) -> str:
        """The file, folder or URL, for messages and provenance."""

    @property
    def layout(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Changes when the data is rewritten, but not when its folder is moved."""

    @property
    def modified_s(self) -> float:
        """When it was last written, in seconds since the epoch; 0 if that is unknown."""

    @property
    def files(self) -> int:
        """How many files hold it now."""

    def open(self) -> Reader:
        """Read and check the headers. Raises InputError, or IncompleteError if it is cut short."""
