import numpy as np
import pytest

from dropvae.bins import Bins
from dropvae.model.feed import ArrayPieces
from dropvae.model.settings import TrainSettings
from dropvae.model.vae import train_vae


def _peaks(diameter_um, width=0.4):
    """Unit-mass lognormal spectra; the width is a standard deviation of log diameter."""
    offset = np.log(Bins.pinacles().diameter_um / np.reshape(diameter_um, (-1, 1)))
    mass = np.exp(-0.5 * (offset / np.reshape(width, (-1, 1))) ** 2)
    return (mass / mass.sum(axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="session")
def peaks():
    return _peaks


@pytest.fixture(scope="session")
def spectra():
    """20,000 cells in random order, of which 0.1% are rain."""
    rng = np.random.default_rng(0)
    diameter_um = np.concatenate([rng.uniform(10, 40, 19_980), np.geomspace(80, 800, 20)])
    return rng.permutation(_peaks(diameter_um, rng.uniform(0.25, 0.5, 20_000)))


@pytest.fixture(scope="session")
def model(spectra):
    """The default model, trained briefly."""
    pieces = ArrayPieces(spectra[2000:]), ArrayPieces(spectra[:2000])
    return train_vae(*pieces, Bins.pinacles(), TrainSettings(steps=600))
