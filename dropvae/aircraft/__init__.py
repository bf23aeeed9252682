"""PCA against an autoencoder on flight tables, and measured spectra in the LES latent space."""
