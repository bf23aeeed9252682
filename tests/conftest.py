import logging
from pathlib import Path

import pytest

from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings
from dropvae.demo import demo_study
from dropvae.progress import log

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real input, which lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, shared so that each test need not start one."""
    with Pool(ClusterSettings(workers=2, dashboard_port=0)) as pool:
        yield pool.start()


@pytest.fixture(scope="session")
def finished(client, tmp_path_factory):
    """The packaged sample, run to the end with a briefly trained model. Do not change it."""
    return demo_study(tmp_path_factory.mktemp("finished"), ["train.steps=300"]).run(client)


@pytest.fixture
def messages():
    """What dropvae has logged during the test."""
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    yield lines
    log.removeHandler(handler)
