import errno
import fcntl
import itertools
import os

import numpy as np
import pytest

from dropvae.store.direct import BUFFER_BYTES, BUFFERS, write_direct


def write_in_parts(path, size):
    rng = np.random.default_rng(size)
    data = rng.bytes(size)
    cuts = [0, *np.sort(rng.integers(size + 1, size=9)).tolist(), size]
    with write_direct(path) as file:
        for start, stop in itertools.pairwise(cuts):
            assert file.size == start
            file.write(data[start:stop])
    return data


@pytest.mark.parametrize(
    "size", [0, 1, BUFFER_BYTES - 1, BUFFER_BYTES, 2 * BUFFERS * BUFFER_BYTES + 4097]
)
def test_the_file_holds_the_bytes(tmp_path, size):
    assert write_in_parts(tmp_path / "file", size) == (tmp_path / "file").read_bytes()


def test_a_file_system_without_direct_writes_gets_the_same(tmp_path, monkeypatch):
    control = fcntl.fcntl

    def refusing(descriptor, command, flags=0):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return control(descriptor, command, flags)

    monkeypatch.setattr(fcntl, "fcntl", refusing)
    data = write_in_parts(tmp_path / "file", 3 * BUFFER_BYTES + 5)
    assert data == (tmp_path / "file").read_bytes()


@pytest.mark.parametrize("failing", [0, 2])
def test_one_failed_write_in_the_background_fails_the_file(tmp_path, monkeypatch, failing):
    write, calls = os.write, iter(range(100))

    def filling(descriptor, data):
        if len(data) == BUFFER_BYTES and next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", filling)
    with pytest.raises(OSError, match="No space"):
        write_in_parts(tmp_path / "file", 3 * BUFFER_BYTES + 5)
