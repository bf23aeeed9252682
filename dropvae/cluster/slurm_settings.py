"""The ``[slurm]`` table."""

from dropvae.settings import Settings


class SlurmSettings(Settings):
    account: str | None = None
