import base64
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest

from dropvae.errors import InputError
from dropvae.grid import Grid
from dropvae.store.paraview import write_snapshot

GRID = Grid(np.arange(6) * 100.0 + 50, np.arange(4) * 50.0 + 25, [50, 150, 450, 850])
Z_FACES_M = np.array([0, 100, 300, 650, 1050])
ODD_NAME = 'θ <"wet"> & more'


def block(x, share=0.6):
    rng = np.random.default_rng(x)
    index = np.argwhere(rng.random((2, 4, 4)) < share) + np.array([x, 0, 0])
    mass, carried, *rest = rng.random((8, len(index)), dtype=np.float32)
    values = {"latent": np.column_stack(rest[:3]), "mass_kg_kg": mass, ODD_NAME: carried}
    return index, np.column_stack(rest[3:]), values


def arrays_in(element):
    arrays = {}
    for array in element.iter("DataArray"):
        raw = zlib.decompress(base64.b64decode(array.text[44:]))
        values = np.frombuffer(raw, array.get("type").lower())
        arrays[array.get("Name")] = values.reshape(int(array.get("NumberOfTuples")), -1)
    return arrays


def test_each_cell_is_a_box_in_its_place_with_its_values(tmp_path):
    blocks = [block(0), block(2, share=0), block(4)]
    write_snapshot(tmp_path / "a.vtu", GRID, iter(blocks), time_s=4200)
    root = ElementTree.parse(tmp_path / "a.vtu")
    assert arrays_in(root.find(".//FieldData"))["TimeValue"].item() == 4200
    for piece, (index, rgb, values) in zip(root.iter("Piece"), blocks[::2], strict=True):
        arrays = arrays_in(piece)
        boxes = arrays["position_m"][arrays["connectivity"].reshape(-1, 8)]
        i, j, k = index.T
        for corner in range(8):  # VTK's voxel runs through x first
            x, y, z = corner & 1, corner >> 1 & 1, corner >> 2
            expected = np.column_stack([100 * (i + x), 50 * (j + y), Z_FACES_M[k + z]])
            np.testing.assert_array_equal(boxes[:, corner], expected)
        assert len(np.unique(arrays["position_m"], axis=0)) == int(piece.get("NumberOfPoints"))
        np.testing.assert_allclose(arrays["rgb"], 255 * rgb, atol=0.501)
        for name, expected in values.items():
            np.testing.assert_array_equal(arrays[name].squeeze(), expected)


def test_a_study_exports_its_cells(finished, tmp_path):
    snapshot = finished.output.encoded("half")[-1]
    finished.export("half", snapshot.time_s, tmp_path / "a.vtu")
    arrays, cells = arrays_in(ElementTree.parse(tmp_path / "a.vtu")), snapshot.cells.read(0)
    np.testing.assert_array_equal(arrays["mass_kg_kg"][:, 0], cells.mass)
    np.testing.assert_array_equal(arrays["w"][:, 0], cells.carried["w"])
    np.testing.assert_allclose(arrays["latent"], finished.model.encode(cells.spectrum), atol=1e-4)


def test_a_clear_snapshot_is_one_empty_piece(tmp_path):
    write_snapshot(tmp_path / "a.vtu", GRID, [block(0, share=0)])
    (piece,) = ElementTree.parse(tmp_path / "a.vtu").iter("Piece")
    assert piece.get("NumberOfCells") == "0"


def test_a_failed_export_keeps_the_file_that_was_there(tmp_path):
    def failing():
        yield block(0)
        raise InputError("unreadable block")

    (tmp_path / "a.vtu").write_text("earlier")
    with pytest.raises(InputError, match="unreadable"):
        write_snapshot(tmp_path / "a.vtu", GRID, failing())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_suffix_that_paraview_would_misread_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.vtk.*\.vtu"):
        write_snapshot(tmp_path / "a.vtk", GRID, [])
