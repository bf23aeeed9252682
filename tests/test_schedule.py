"""A simulation writes snapshots while scheduled runs fire."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dropvae import Study
from tests.cluster.studies import dropvae, write_study
from tests.pinacles import random_fields, write_hdf5
from tests.studies import assert_cells

TIMES_S = range(0, 8 * 600, 600)


def test_the_stores_are_complete_when_the_simulation_ends(client, tmp_path):
    config = write_study(tmp_path, snapshots=0)
    fields = {time_s: random_fields((8, 6, 10), seed=time_s) for time_s in TIMES_S}
    files = [write_hdf5(tmp_path / "memory", time_s, *fields[time_s]) for time_s in TIMES_S]
    thirds = [
        (tmp_path / "a" / "fields" / path.name, part.tobytes())
        for path in files
        for part in np.array_split(np.fromfile(path, np.uint8), 3)
    ]
    (tmp_path / "a" / "fields").mkdir(parents=True)

    def simulate(parts, pause_s=0.0):
        for path, part in parts:
            with path.open("ab") as file:
                file.write(part)
            time.sleep(pause_s)

    def fire(command="encode"):  # drawing every time would only make the test slow
        return dropvae(command, config, "--set", f"cluster.scheduler={client.scheduler.address}")

    simulate(thirds[:7])
    first, again = fire(), fire()
    assert first.returncode == 0 and "still being written" in first.stderr, first.stderr
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")
    assert Study(config).latents("a").time.values.tolist() == [0, 600]

    with ThreadPoolExecutor() as threads:
        simulation, runs = threads.submit(simulate, thirds[7:], 0.3), []
        while not simulation.done():  # whether or not the run before has ended
            runs.append(threads.submit(fire))
            time.sleep(2)
    simulation.result()
    for run in runs:
        assert run.result().returncode in (0, 4), run.result().stderr
    assert any("reading" in run.result().stderr for run in runs)

    last, idle = fire("run"), fire("run")
    assert last.returncode == 0, last.stderr
    assert (idle.returncode, idle.stdout, idle.stderr) == (0, "", "")
    study = Study(config)
    assert {stage.state for stage in study.status().stages.values()} == {"done"}
    dense, latents = study.fields("a").compute(), study.latents("a").compute()
    assert dense.time.values.tolist() == latents.time.values.tolist() == list(TIMES_S)
    for time_s, (dsd, variables) in fields.items():
        assert_cells(study, "a", time_s, dsd, variables)
        stored = dense.dsd.sel(time=time_s).transpose("bin", "x", "y", "z")
        np.testing.assert_allclose(stored, dsd, rtol=1e-6, atol=1e-37)
        latent = latents.latent.sel(time=time_s).transpose("x", "y", "z", "component").values
        cloudy = dsd.sum(axis=0) > 1e-5
        np.testing.assert_allclose(latent[cloudy], study.model.encode(dsd[:, cloudy].T), atol=1e-4)
        assert np.isnan(latent[~cloudy]).all()
