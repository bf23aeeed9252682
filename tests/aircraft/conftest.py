import pytest

from dropvae.aircraft.study import AircraftStudy


@pytest.fixture
def prepare(tmp_path):
    """Read and filter some files, by default all in the test's folder."""

    def prepare(variables, files=tmp_path, **tables):
        config = {"output": tmp_path / "out", "files": files, "variables": variables}
        return AircraftStudy(config | tables).prepare()

    return prepare
