import os
import subprocess
import sys

import pytest

from dropvae.errors import DropvaeError, OutputBusy
from dropvae.store import claim as claiming
from dropvae.store.claim import claim, holder

HOLD = """
import fcntl, pathlib, socket, sys, time
from dropvae.store import claim
if sys.argv[2] == "elsewhere":  # as on a file system whose locks do not leave their host
    socket.gethostname, fcntl.flock = lambda: "node7", lambda *_: None
claim.BEAT_S = 0.05
with claim.claim(pathlib.Path(sys.argv[1]), "LES"):
    print(flush=True)
    time.sleep(120)
"""


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_holder_is_named_and_its_death_frees_the_folder(tmp_path, monkeypatch, where):
    monkeypatch.setattr(claiming, "SILENCE_S", 2.0)
    command = [sys.executable, "-c", HOLD, tmp_path, where]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            with pytest.raises(OutputBusy, match=f"process {other.pid}"), claim(tmp_path, "LES"):
                pass
        finally:
            other.kill()
    with claim(tmp_path, "LES"):
        assert f"process {os.getpid()}" in holder(tmp_path)
    assert holder(tmp_path) == ""


def test_someone_elses_folder_is_refused_untouched(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(DropvaeError, match=r"did not write.*thesis\.tex"), claim(tmp_path, "LES"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_another_kind_of_study_is_refused(tmp_path):
    with claim(tmp_path, "aircraft"):
        pass
    with pytest.raises(DropvaeError, match="holds aircraft results"), claim(tmp_path, "LES"):
        pass
