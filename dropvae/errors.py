"""Failures that a user can act on. The command line prints them without a traceback."""


class DropvaeError(Exception):
    """An expected failure, whose message names the file or setting and the cause."""

    exit_status = 1


class ConfigError(DropvaeError):
    """A setting is unknown, missing or has a bad value."""

    exit_status = 2


class InputError(DropvaeError, ValueError):
    """Input data cannot be used."""


class IncompleteError(InputError):
    """A snapshot is damaged in a way that a writer still at work would also explain."""


class NoSnapshots(InputError):
    """A location does not exist, or holds nothing that is a snapshot."""


class SnapshotsFailed(DropvaeError):
    """Some snapshots could not be processed. All others were."""

    exit_status = 3


class OutputBusy(DropvaeError):
    """Another invocation holds the output folder."""

    exit_status = 4


class Interrupted(DropvaeError):
    """A signal stopped the work. Running again continues it."""

    exit_status = 75  # EX_TEMPFAIL
