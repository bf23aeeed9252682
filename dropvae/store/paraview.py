"""One snapshot's cloudy cells as a VTK unstructured grid (.vtu), which ParaView opens."""

import base64
import zlib
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from dropvae.analysis.cells import Cells
from dropvae.analysis.faces import cell_edges_m
from dropvae.errors import InputError
from dropvae.files import replacing
from dropvae.grid import Grid

FORMAT_VERSION = 1
VTK_VOXEL = 11
VOXEL_CORNERS = np.array([(x, y, z) for z in (0, 1) for y in (0, 1) for x in (0, 1)])
VTK_TYPES = {"|u1": "UInt8", "<i4": "Int32", "<f4": "Float32", "<f8": "Float64"}


def write_snapshot(
    path: Path,
    grid: Grid,
    blocks: Iterable[tuple[Cells, np.ndarray, np.ndarray]],
    *,
    time_s: float | None = None,
) -> None:
    """Write blocks of cells with their latents and colours (0..1, or uint8), one at a time.

    Each cloudy cell becomes a box, in metres, with the arrays ``rgb``, ``latent``,
    ``mass_kg_kg`` and the carried variables. Given ``time_s``, ParaView plays a numbered series
    of such files at the simulation's times.
    """
    path = Path(path)
    if path.suffix != ".vtu":
        raise InputError(f"{path}: ParaView knows this format by the suffix .vtu")
    about = _array("dropvae_format", np.array([FORMAT_VERSION], "<i4"))
    about += _array("domain_m", np.array([edge[[0, -1]] for edge in cell_edges_m(grid)], "<f8"))
    if time_s is not None:
        about += _array("TimeValue", np.array([time_s], "<f8"))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid" version="1.0" '
            'byte_order="LittleEndian" header_type="UInt64" compressor="vtkZLibDataCompressor">\n'
            f"<UnstructuredGrid>\n<FieldData>\n{about}</FieldData>\n"
        )
        start = file.tell()
        file.writelines(_piece(grid, *block) for block in blocks if len(block[0]))
        if file.tell() == start:
            file.write('<Piece NumberOfPoints="0" NumberOfCells="0"/>\n')
        file.write("</UnstructuredGrid>\n</VTKFile>\n")


def _piece(grid: Grid, cells: Cells, latent: np.ndarray, rgb: np.ndarray) -> str:
    # Neighbours share their corners, so that ParaView draws only the clouds' outer faces.
    first = cells.index.min(axis=0)
    used = np.zeros(cells.index.max(axis=0) - first + 2, dtype=bool)
    corners = np.ravel_multi_index(tuple((cells.index - first).T), used.shape)[:, None]
    corners = (corners + np.ravel_multi_index(tuple(VOXEL_CORNERS.T), used.shape)).ravel()
    used.ravel()[corners] = True
    points_m = np.column_stack(
        [edge[i] for edge, i in zip(cell_edges_m(grid), (np.argwhere(used) + first).T, strict=True)]
    )
    mesh = {
        "connectivity": used.cumsum(dtype="<i4")[corners] - 1,
        "offsets": 8 * np.arange(1, len(cells) + 1, dtype="<i4"),
        "types": np.full(len(cells), VTK_VOXEL, dtype=np.uint8),
    }
    values = {"latent": latent, "mass_kg_kg": cells.mass, **cells.carried}
    colour = rgb if rgb.dtype == np.uint8 else np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)
    return "".join(
        [
            f'<Piece NumberOfPoints="{len(points_m)}" NumberOfCells="{len(cells)}">\n',
            f"<Points>\n{_array('position_m', points_m.astype('<f4'))}</Points>\n<Cells>\n",
            *(_array(name, array) for name, array in mesh.items()),
            f'</Cells>\n<CellData Scalars="rgb">\n{_array("rgb", colour)}',
            *(_array(name, array.astype("<f4")) for name, array in values.items()),
            "</CellData>\n</Piece>\n",
        ]
    )


def _array(name: str, array: np.ndarray) -> str:
    packed = zlib.compress(array.tobytes(), level=1)
    # One compressed block: their count, a full one's size, the last one's, and its packed size.
    header = np.array([1, array.nbytes, array.nbytes, len(packed)], dtype="<u8")
    return (
        f'<DataArray type="{VTK_TYPES[array.dtype.str]}" Name={quoteattr(name)} format="binary" '
        f'NumberOfTuples="{len(array)}" NumberOfComponents="{array[0].size}">'
        f"{(base64.b64encode(header.tobytes()) + base64.b64encode(packed)).decode()}</DataArray>\n"
    )
