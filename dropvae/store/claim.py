"""Owning an output folder: a mark that says it is ours, and a lock that dies with its holder."""

import _thread
import errno
import fcntl
import getpass
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dropvae.errors import DropvaeError, OutputBusy
from dropvae.files import PARTIAL, read_json, write_json
from dropvae.progress import log

FORMAT = 1
MARK = "dropvae.json"
BEAT_S = 1.0
SILENCE_S = 20.0  # a holder on another host that shows no heartbeat for this long is dead
_CLUTTER = {".DS_Store", ".ipynb_checkpoints", "lost+found", ".lock", ".holder"}


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise DropvaeError(
            f"{path} has format {version}, and this dropvae reads up to {FORMAT}: upgrade dropvae"
        )


def check_folder(root: Path, kind: str) -> bool:
    """Whether the folder has been marked for this kind of study. Refuses anyone else's."""
    if not root.exists():
        return False
    if not root.is_dir():
        raise DropvaeError(f"{root} is a file; the output must be a folder")
    names = {p.name for p in root.iterdir() if PARTIAL not in p.name} - _CLUTTER
    if MARK in names:
        mark = read_json(root / MARK)
        check_format(mark["format"], root)
        if mark["kind"] != kind:
            raise DropvaeError(f"{root} holds {mark['kind']} results; choose another output folder")
    elif names:
        raise DropvaeError(
            f"{root} holds files that dropvae did not write (such as {min(names)}); "
            "choose an empty or new output folder"
        )
    return MARK in names


def mark_folder(root: Path, kind: str) -> None:
    if not check_folder(root, kind):
        write_json(root / MARK, {"format": FORMAT, "kind": kind})


def holder(root: Path) -> str:
    """Who seems to hold the folder, going by this host's clock; empty if nobody."""
    with suppress(FileNotFoundError):
        if time.time() - (root / ".holder").stat().st_mtime < SILENCE_S:
            return _last_holder(root)
    return ""


def _last_holder(root: Path) -> str:
    return _read(root / ".holder").partition("\n")[0]


@contextmanager
def claim(root: Path, kind: str) -> Iterator[None]:
    """Hold the folder for writing, or raise OutputBusy.

    The kernel drops a file lock when its process dies. Some shared file systems keep such locks
    to one host or have none, so a holder also beats a counter in a file that all hosts can see.
    """
    mark_folder(root, kind)
    path, host = root / ".holder", socket.gethostname()
    with (root / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        except BlockingIOError:
            raise _busy(root) from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            locked = False
        if path.exists():
            if not (locked and f" on {host} (" in _last_holder(root)) and _is_beating(path):
                raise _busy(root)
            path.unlink(missing_ok=True)
            for litter in list(root.rglob(f".*{PARTIAL}*")):
                litter.unlink(missing_ok=True)
        job = f", Slurm job {os.environ['SLURM_JOB_ID']}" if "SLURM_JOB_ID" in os.environ else ""
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        who = f"{getpass.getuser()} on {host} (process {os.getpid()}{job}) since {since}"
        with _beating(path, f"{who}\n{secrets.token_hex(8)}\n"):
            yield


@contextmanager
def _beating(path: Path, signature: str) -> Iterator[None]:
    try:
        with path.open("x") as file:
            file.write(signature)
    except FileExistsError:
        raise _busy(path.parent) from None
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_S):
            if not _read(path).startswith(signature):
                log.error(f"{path.parent} was removed or taken over; stopping")
                _thread.interrupt_main()
                return
            with suppress(OSError), path.open("r+") as file:
                file.write(f"{signature}{time.time():.3f}")

    thread = threading.Thread(target=beat, name="dropvae-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if _read(path).startswith(signature):
            path.unlink()


def _is_beating(path: Path) -> bool:
    """Watch for a change, which needs no agreement between the hosts' clocks."""
    first, deadline = _read(path), time.monotonic() + SILENCE_S
    while first and time.monotonic() < deadline:
        time.sleep(BEAT_S / 4)
        if _read(path) != first:
            return True
    return False


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def _busy(root: Path) -> OutputBusy:
    return OutputBusy(f"{root} is in use by {_last_holder(root) or 'another process'}")
