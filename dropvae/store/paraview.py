"""One snapshot's cloudy cells as a VTK unstructured grid (.vtu), which ParaView opens."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

import deflate
import numpy as np

from dropvae.analysis.faces import cell_edges_m
from dropvae.errors import InputError
from dropvae.files import replacing
from dropvae.grid import Grid
from dropvae.threads import threaded

FORMAT_VERSION = 1
VTK_VOXEL = 11
VOXEL_CORNERS = np.array([(x, y, z) for z in (0, 1) for y in (0, 1) for x in (0, 1)])
VTK_TYPES = {"|u1": "UInt8", "<i4": "Int32", "<f4": "Float32", "<f8": "Float64"}


def write_snapshot(
    path: Path,
    grid: Grid,
    blocks: Iterable[tuple[np.ndarray, np.ndarray, Mapping[str, np.ndarray]]],
    *,
    time_s: float | None = None,
) -> None:
    """Write blocks of (cell, 3) grid indices, their colours in 0..1, and further named arrays.

    Each cell becomes a box, in metres. Given ``time_s``, ParaView plays a numbered series of such
    files at the simulation's times.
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
        cloudy = (block for block in blocks if len(block[0]))
        file.writelines(threaded(lambda block: _piece(grid, *block), cloudy, 4))
        if file.tell() == start:
            file.write('<Piece NumberOfPoints="0" NumberOfCells="0"/>\n')
        file.write("</UnstructuredGrid>\n</VTKFile>\n")


def _piece(grid: Grid, index: np.ndarray, rgb: np.ndarray, values: Mapping[str, np.ndarray]) -> str:
    # Neighbours share their corners, so that ParaView draws only the clouds' outer faces.
    first = index.min(axis=0)
    used = np.zeros(index.max(axis=0) - first + 2, dtype=bool)
    corners = np.ravel_multi_index(tuple((index - first).T), used.shape)[:, None]
    corners = (corners + np.ravel_multi_index(tuple(VOXEL_CORNERS.T), used.shape)).ravel()
    used.ravel()[corners] = True
    points_m = np.column_stack(
        [edge[i] for edge, i in zip(cell_edges_m(grid), (np.argwhere(used) + first).T, strict=True)]
    )
    mesh = {
        "connectivity": used.cumsum(dtype="<i4")[corners] - 1,
        "offsets": 8 * np.arange(1, len(index) + 1, dtype="<i4"),
        "types": np.full(len(index), VTK_VOXEL, dtype=np.uint8),
    }
    colour = np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)
    return "".join(
        [
            f'<Piece NumberOfPoints="{len(points_m)}" NumberOfCells="{len(index)}">\n',
            f"<Points>\n{_array('position_m', points_m.astype('<f4'))}</Points>\n<Cells>\n",
            *(_array(name, array) for name, array in mesh.items()),
            f'</Cells>\n<CellData Scalars="rgb">\n{_array("rgb", colour)}',
            *(_array(name, array.astype("<f4")) for name, array in values.items()),
            "</CellData>\n</Piece>\n",
        ]
    )


def _array(name: str, array: np.ndarray) -> str:
    packed = deflate.zlib_compress(array.tobytes(), 1)
    # One compressed block: their count, a full one's size, the last one's, and its packed size.
    header = np.array([1, array.nbytes, array.nbytes, len(packed)], dtype="<u8")
    return (
        f'<DataArray type="{VTK_TYPES[array.dtype.str]}" Name={quoteattr(name)} format="binary" '
        f'NumberOfTuples="{len(array)}" NumberOfComponents="{array[0].size}">'
        f"{(base64.b64encode(header.tobytes()) + base64.b64encode(packed)).decode()}</DataArray>\n"
    )
