"""What all readers share: the arrays of a block, and the checks on the values put into them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from dropvae.bins import Bins
from dropvae.errors import IncompleteError, InputError
from dropvae.grid import Grid
from dropvae.sources.protocol import Plane

Field = int | str  # a bin's index or a variable's name
Targets = Mapping[Field, np.ndarray]  # for each field, the (x, y, z) float32 array to fill
Region = tuple[slice, slice]

# Several times the water in any cloud, so that more is a sign of g/kg or of number per kg.
MAX_BIN_KG_KG = 0.05
# Advection undershoots slightly. As much as would make a cell cloudy is no undershoot.
MIN_BIN_KG_KG = -1e-5
FILL_MAGNITUDE = 1e19  # NetCDF's default fill value is 1e37, CMIP's 1e20
USUAL_FILLS = (-999.0, -9999.0, -99999.0, -999999.0)
_MAX_BIN_BITS = np.float32(MAX_BIN_KG_KG).view(np.uint32)


@dataclass(frozen=True, kw_only=True, eq=False)
class FieldReader(ABC):
    """A Reader that only has to say how it fills one array for each field."""

    location: str
    grid: Grid
    bins: Bins
    variables: Mapping[str, str]
    staggered: bool
    tile: tuple[int, int] = (1, 1)
    fills: Mapping[Field, tuple[float, ...]] = field(default_factory=dict)
    bin_names: tuple[str, ...] = ()

    def read(
        self, x: slice, y: slice, names: Sequence[str] = (), *, dsd: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        spectra, state, planes = self.stream(x, y, names, dsd=dsd)
        deque(planes, maxlen=0)
        return spectra, state

    def stream(
        self, x: slice, y: slice, names: Sequence[str] = (), *, dsd: bool = True
    ) -> tuple[np.ndarray, np.ndarray, Generator[Plane]]:
        if missing := [name for name in names if name not in self.variables]:
            raise InputError(f"{self.location}: it has no variable {missing[0]!r}")
        nx, ny, nz = self.grid.shape
        x, y = _within(x, nx), _within(y, ny)
        shape = (x.stop - x.start, y.stop - y.start, nz)
        spectra = np.empty((len(self.bins) if dsd else 0, *shape), np.float32)
        state = np.empty((len(names), *shape), np.float32)
        targets: dict[Field, np.ndarray] = dict(zip(names, state, strict=True))
        targets.update(enumerate(spectra))

        def planes() -> Generator[Plane]:
            if targets and all(shape):
                yield from ((key, targets[key]) for key in self.fill_in_turn(x, y, targets))
            for i, name in enumerate(names):
                if name in names[i + 1 :]:
                    state[i] = targets[name]

        return spectra, state, planes()

    @abstractmethod
    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        """Put these columns of each field into its target, and `check` them."""

    def fill_in_turn(self, x: slice, y: slice, targets: Targets) -> Iterator[Field]:
        """`fill`, which names the fields in order, each as early as the source allows."""
        self.fill(x, y, targets)
        yield from targets

    @property
    def in_memory(self) -> bool:
        return False

    def regions(self) -> list[Region]:
        """The domain, cut so that no chunk lies in two regions."""
        nx, ny, nz = self.grid.shape
        slab = max(1, 2**23 // (ny * nz)), ny
        return cut(slice(0, nx), slice(0, ny), slab if self.tile == (1, 1) else self.tile)

    def chunk_of(self, key: Field) -> object:
        """Equal for fields that can only be decoded together."""
        return key

    def name_of(self, key: Field) -> str:
        if isinstance(key, str):
            return key
        return self.bin_names[key] if self.bin_names else f"bin {key + 1}"

    def check(self, key: Field, values: np.ndarray) -> None:
        """Refuse values that are no data, and set a bin's tiny negative ones to zero."""
        is_bin, fills = isinstance(key, int), self.fills.get(key, ())
        # As unsigned integers, NaN and all that is negative lie above the limit: one pass will do.
        if is_bin and values.view(np.uint32).max() <= _MAX_BIN_BITS:
            return
        name, low, high = self.name_of(key), values.min(), values.max()
        if np.isnan(low):
            raise InputError(f"{name} holds NaN values")
        if np.isinf(low) or np.isinf(high):
            raise InputError(f"{name} holds infinite values")
        for value in (low, high):
            if abs(value) >= FILL_MAGNITUDE or value in USUAL_FILLS:
                raise IncompleteError(f"{name} holds the fill value {value:g}")
        for fill in fills:
            if low <= fill <= high and (values == np.float32(fill)).any():
                raise IncompleteError(f"{name} holds the fill value {fill:g}")
        if not is_bin:
            return
        if high > MAX_BIN_KG_KG:
            raise InputError(
                f"{name} reaches {high:.3g}, which is too much for kg/kg: "
                "are the bins in other units, such as g/kg?"
            )
        if low < MIN_BIN_KG_KG:
            raise InputError(f"{name} holds clearly negative values, down to {low:.3g} kg/kg")
        bits = values.view(np.int32)  # which also turns -0.0 into 0.0
        np.maximum(bits, 0, out=bits)


def declared_fills(attributes: Mapping[str, object]) -> tuple[float, ...]:
    """The values that mark missing data. Zero is data, whatever a file says."""
    found = [attributes[name] for name in ("_FillValue", "missing_value") if name in attributes]
    arrays = [np.ravel(np.asarray(values)) for values in found]
    return tuple(float(v) for a in arrays if a.dtype.kind in "fiu" for v in a if v != 0)


@contextmanager
def reading(location: object, *, finished: bool = False) -> Iterator[None]:
    """Name the file in every failure, and turn the libraries' failures into input errors.

    Data that is known to be ``finished`` is never incomplete: waiting would not mend it.
    """
    damaged = InputError if finished else IncompleteError
    try:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            yield
    except InputError as error:
        kind = damaged if isinstance(error, IncompleteError) else type(error)
        raise kind(f"{location}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{location}: permission to read it is denied") from error
    except FileNotFoundError as error:
        raise damaged(f"{location}: it is missing, or part of it is ({error})") from error
    except (OSError, LookupError, RuntimeError, ValueError, TypeError) as error:
        raise damaged(f"{location}: it is truncated or corrupt ({error})") from error


def cut(x: slice, y: slice, tile: tuple[int, int]) -> list[Region]:
    return [
        (slice(i, min(i + tile[0], x.stop)), slice(j, min(j + tile[1], y.stop)))
        for i in range(x.start, x.stop, tile[0])
        for j in range(y.start, y.stop, tile[1])
    ]


def overlap(wanted: slice, held: slice) -> tuple[slice, slice] | None:
    """What two ranges share, counted from the start of each."""
    low, high = max(wanted.start, held.start), min(wanted.stop, held.stop)
    if low >= high:
        return None
    return slice(low - wanted.start, high - wanted.start), slice(
        low - held.start, high - held.start
    )


def _within(part: slice, size: int) -> slice:
    start, stop, step = part.indices(size)
    if step != 1:
        raise ValueError(f"expected a slice of neighbouring columns, got {part}")
    return slice(start, max(start, stop))
