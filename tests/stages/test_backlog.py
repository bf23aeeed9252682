import shutil

import pytest

from dropvae.errors import InputError
from tests.pinacles import random_fields, write_netcdf_tiles
from tests.studies import SHAPE, assert_cells, changed, contents, study_in, write_run, written


def times_in(study):
    return [record.time_s for record in study.output.cells("a").records]


@pytest.fixture
def done(tmp_path, client):
    write_run(tmp_path / "a", (600, 1800))
    return study_in(tmp_path).extract(client)


def test_a_late_snapshot_gives_the_same_stores_as_one_that_was_on_time(done, tmp_path, client):
    write_run(tmp_path / "a", [1200])
    assert done.status().stages["extract"].reasons == ["a: 1 snapshot: new"]
    done.extract(client)
    fresh = study_in(tmp_path, output=tmp_path / "fresh").extract(client)
    assert times_in(done) == [600, 1200, 1800]
    assert contents(done.output.root) == contents(fresh.output.root)


def test_a_rewritten_snapshot_alone_is_redone(done, tmp_path, client):
    before = written(done.output.root)
    write_run(tmp_path / "a", [600], seed=5)
    assert done.status().stages["rechunk"].reasons == ["a: 1 snapshot: source changed"]
    assert_cells(done.extract(client), "a", 600, *random_fields(SHAPE, 605))
    shard = "fields/a.zarr/dsd/c.1.0.0.0.0"
    assert written(done.output.root)[shard] == before[shard]


def test_purged_snapshots_keep_their_results_and_take_a_new_threshold(done, tmp_path, client):
    shutil.rmtree(tmp_path / "a")
    before = written(done.output.root)
    assert done.extract(client).status().runs["a"]["purged"] == 2
    assert changed(done.output.root, before) == set()
    stricter = study_in(tmp_path, cells={"threshold": 5e-4}).extract(client)
    assert changed(done.output.root, before) == {"cells"}
    assert_cells(stricter, "a", 1800, *random_fields(SHAPE, 1800), threshold=5e-4)


def test_a_half_purged_folder_of_tiles_keeps_its_results(tmp_path, client):
    folders = write_run(tmp_path / "a", writer=write_netcdf_tiles)
    study = study_in(tmp_path).extract(client)
    for tile in [folders[0] / "0.nc", *folders[1].iterdir()]:
        tile.unlink()
    assert study.extract(client).status().runs["a"]["purged"] == 2


def test_without_a_dense_copy_a_purged_snapshot_blocks_a_new_threshold(tmp_path, client):
    first, _ = write_run(tmp_path / "a")
    study = study_in(tmp_path, fields={"dense": False}).extract(client)
    assert not (study.output.root / "fields").exists()
    first.unlink()
    before = contents(study.output.root)
    with pytest.raises(InputError, match=f"{first.name} is gone.*threshold changed"):
        study_in(tmp_path, fields={"dense": False}, cells={"threshold": 1e-4}).extract(client)
    assert contents(study.output.root) == before


def test_carrying_less_reads_the_copy_and_carrying_more_reads_the_source(tmp_path, client):
    write_run(tmp_path / "a")
    root = study_in(tmp_path, cells={"carry": ["w", "T"]}).extract(client).output.root
    before = written(root)
    assert "T" not in study_in(tmp_path, cells={"carry": ["w"]}).extract(client).cells("a")
    assert changed(root, before) == {"cells"}
    assert_cells(study_in(tmp_path).extract(client), "a", 600, *random_fields(SHAPE, 600))


def test_a_later_restart_folder_wins_and_says_so_once(done, tmp_path, client, messages):
    write_run(tmp_path / "restart", (1800, 2400), seed=1)
    study = study_in(tmp_path, {"a": [tmp_path / "a", tmp_path / "restart"]})
    assert_cells(study.extract(client).extract(client), "a", 1800, *random_fields(SHAPE, 1801))
    assert times_in(study) == [600, 1800, 2400]
    assert sum("using the later folder" in message for message in messages) == 1


def test_pointing_a_name_at_another_simulation_never_mixes_the_two(done, tmp_path, client):
    write_run(tmp_path / "b", [1200], seed=1)
    assert times_in(study_in(tmp_path, {"a": tmp_path / "b"}).extract(client)) == [1200]
    shutil.rmtree(tmp_path / "b")
    with pytest.raises(InputError, match="not part of this source"):
        done.extract(client)
    assert times_in(done) == [1200]


def test_a_copied_output_and_a_moved_project_are_still_good(done, tmp_path, tmp_path_factory):
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    assert study_in(tmp_path, output=tmp_path / "copy").status().stages["extract"].state == "done"
    moved = tmp_path.rename(tmp_path_factory.mktemp("elsewhere") / "project")
    assert study_in(moved).status().stages["extract"].state == "done"
