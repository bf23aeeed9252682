"""Measurements: PCA against an autoencoder on flight tables, and spectra in the LES latent space."""
