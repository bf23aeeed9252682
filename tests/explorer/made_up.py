"""Stores with known contents, written without a cluster or any training."""

import hashlib

import numpy as np

from dropvae.bins import Bins
from dropvae.model.colours import ANCHORED_SCALE, bin_anchors
from dropvae.model.layers import initial_layers
from dropvae.model.saved import Model
from dropvae.store.blocks import Blocks
from dropvae.store.cells import POSITION, write_scalars, write_spectra
from dropvae.store.latents import write_latents
from dropvae.store.series import Layout, Record, Staged

BINS = Bins.pinacles()


def untrained_model(seed=0):
    """Its latents lie near their anchors, so that they spread as a trained model's do."""
    rng = np.random.default_rng(seed)
    encoder, decoder = initial_layers(rng, (33, 6)), initial_layers(rng, (3, 33))
    return Model(BINS, encoder, decoder, bin_anchors(BINS), "silu", "linear", ANCHORED_SCALE)


def bell_spectra(peak_bin):
    spectrum = np.exp(-((np.arange(33) - np.asarray(peak_bin)[:, None]) ** 2) / 8, dtype="f4")
    return spectrum / spectrum.sum(axis=1, keepdims=True)


def add_snapshot(output, model, run, time_s, grid, columns, index, spectrum):
    """Store cells, ordered by x, y and z, and their latents. A cell holds 1 + k mg/kg of water."""
    blocks = Blocks(grid.shape, columns)
    layout = Layout(grid, BINS, blocks, model=model.fingerprint)
    cells, latents = output.cells(run), output.latents(run)
    for store in (cells, latents):
        store.prepare(layout)
    numbers = index[:, 0] // columns[0] * blocks.counts[1] + index[:, 1] // columns[1]
    folders, encoded = (cells.stage(), latents.stage()), []
    for block in np.unique(numbers).tolist():
        at, spectra = index[numbers == block], spectrum[numbers == block]
        scalars = {"mass": (1 + at[:, 2]) * 1e-6} | dict(zip(POSITION, at.T, strict=True))
        checksums = write_spectra(layout, folders[0], block, [spectra])
        write_scalars(layout, folders[0], block, scalars, checksums)
        latent = model.encode_unit(spectra)
        encoded.append((block, at, latent, model.rgb(latent)))
    counts = tuple(np.bincount(numbers, minlength=len(blocks)).tolist())
    digest = hashlib.sha256(spectrum.tobytes()).hexdigest()
    record = Record(time_s, "made up", digest, digest, threshold=0, counts=counts)
    cells.commit([Staged(record, folders[0])])
    write_latents(layout, folders[1], encoded)
    latents.commit([Staged(record, folders[1])])
    model.save(output.model)
