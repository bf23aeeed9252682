import shutil

import pytest

from dropvae.errors import DropvaeError, InputError, SnapshotsFailed
from tests.pinacles import random_fields, write_hdf5, write_netcdf_tiles, write_pinacles_zarr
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
    write_run(tmp_path / "c", [1200], seed=2)
    for other in ("a", "c"):
        with pytest.raises(InputError, match="not part of this source"):
            study_in(tmp_path, {"a": tmp_path / other}).extract(client)
    assert times_in(done) == [1200]


def test_a_copied_output_and_a_moved_project_are_still_good(done, tmp_path, tmp_path_factory):
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    assert study_in(tmp_path, output=tmp_path / "copy").status().stages["extract"].state == "done"
    moved = tmp_path.rename(tmp_path_factory.mktemp("elsewhere") / "project")
    assert study_in(moved).status().stages["extract"].state == "done"


def test_a_copy_without_its_sources_keeps_its_results(done, tmp_path, client):
    shutil.copytree(tmp_path / "out", tmp_path / "q" / "out")
    assert times_in(study_in(tmp_path / "q").extract(client)) == [600, 1800]


def test_a_moved_source_is_followed_and_may_then_be_narrowed_and_purged(done, tmp_path, client):
    moved = (tmp_path / "a").rename(tmp_path / "b")
    study_in(tmp_path, {"a": moved}).extract(client)
    narrowed = study_in(tmp_path, {"a": moved / "fields" / "*-30m-*"}).extract(client)
    assert times_in(narrowed) == [1800]
    shutil.rmtree(moved)
    assert times_in(narrowed.extract(client)) == [1800]


def test_a_bad_new_source_costs_no_finished_work(done, tmp_path, client):
    write_hdf5(tmp_path / "b", 60, 1000 * random_fields(SHAPE)[0])
    with pytest.raises(SnapshotsFailed, match="other units"):
        study_in(tmp_path, {"a": tmp_path / "b"}).extract(client)
    assert times_in(done) == [600, 1800]


def test_a_purge_brings_back_neither_an_old_copy_nor_an_earlier_restart(done, tmp_path, client):
    (later,) = write_run(tmp_path / "restart", [1800], seed=1)
    runs = {"a": [tmp_path / "a", tmp_path / "restart"]}
    study = study_in(tmp_path, runs, fields={"dense": False}).extract(client)
    later.unlink()
    assert_cells(study.extract(client), "a", 1800, *random_fields(SHAPE, 1801))


def test_a_restart_that_is_rewriting_an_earlier_time_waits(done, tmp_path, client):
    write_run(tmp_path / "restart", [600])[0].write_bytes(b"")
    study = study_in(tmp_path, {"a": [tmp_path / "a", tmp_path / "restart"]}).extract(client)
    assert study.status().stages["extract"].state == "waiting"


def test_a_study_whose_first_snapshot_is_being_written_just_waits(tmp_path, client):
    write_run(tmp_path / "a", [600])[0].write_bytes(b"")
    assert study_in(tmp_path).run(client).status().stages["extract"].state == "waiting"


def test_purged_zarr_chunks_keep_their_results(tmp_path, client):
    store = write_run(tmp_path / "a", writer=write_pinacles_zarr)[0]
    study = study_in(tmp_path).extract(client)
    for chunk in store.glob("*State/0.*"):
        chunk.unlink()
    assert study.extract(client).status().runs["a"]["purged"] == 1


def test_a_damaged_dense_copy_is_made_again_from_its_source(done, tmp_path, client):
    before = contents(tmp_path / "out" / "fields")
    (tmp_path / "out/fields/a.zarr/dsd/c.0.0.0.0.0").unlink()
    study = study_in(tmp_path, cells={"threshold": 5e-4}).extract(client)
    assert_cells(study, "a", 600, *random_fields(SHAPE, 600), threshold=5e-4)
    assert contents(tmp_path / "out" / "fields") == before


def test_later_stages_alone_refuse_cells_of_another_threshold(done, tmp_path, client):
    with pytest.raises(DropvaeError, match="extract first"):
        study_in(tmp_path, cells={"threshold": 5e-4}).run(client, start="encode")


def test_a_failure_is_forgotten_with_the_setting_that_caused_it(tmp_path, client):
    write_run(tmp_path / "a")
    with pytest.raises(SnapshotsFailed):
        study_in(tmp_path, cells={"carry": "Temp"}).extract(client)
    assert study_in(tmp_path).status().stages["extract"].reasons == ["a: 2 snapshots: new"]


def test_a_simulation_started_again_is_not_mixed_with_the_old_one(done, tmp_path, client):
    before = contents(done.output.root)
    shutil.rmtree(tmp_path / "a")
    for time_s in (600, 2400):
        write_run(tmp_path / "a", [time_s], seed=5)
        with pytest.raises(InputError, match=r"started again.*00h-10m.*results for 1800 s"):
            done.extract(client)
    assert contents(done.output.root) == before
    write_run(tmp_path / "a", [1800], seed=5)
    assert_cells(done.extract(client), "a", 600, *random_fields(SHAPE, 605))


def test_a_snapshot_that_is_restored_after_a_purge_is_no_new_simulation(done, tmp_path, client):
    shutil.rmtree(tmp_path / "a")
    write_run(tmp_path / "a", [600])
    assert times_in(done.extract(client)) == [600, 1800]


def test_a_dataset_never_shows_the_snapshot_that_took_its_place(done, tmp_path, client):
    done.encode(client)
    fields, cells, latents = done.fields("a"), done.cells("a"), done.latents("a")
    write_run(tmp_path / "a", [2400])
    study = study_in(tmp_path, model={"pin": True}).encode(client)
    assert cells.mass.min() > 0 and fields.dsd.sel(time=1800).sum() > 0

    write_run(tmp_path / "a", [1200])
    study.encode(client)
    assert fields.dsd.sel(time=600).equals(study.fields("a").dsd.sel(time=600))
    for moved in (fields.dsd, fields.w, cells.mass, latents.latent):
        with pytest.raises(DropvaeError, match="1800 s has been moved"):
            moved.compute()
