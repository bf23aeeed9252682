"""Memory that starts on a boundary, which NumPy has no call for."""

import numpy as np


def aligned_bytes(size: int, boundary: int) -> np.ndarray:
    spare = np.empty(size + boundary, np.uint8)
    return spare[-spare.ctypes.data % boundary :][:size]
