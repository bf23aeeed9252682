import pytest

from tests.pinacles import random_fields


@pytest.fixture
def fields():
    """Spectra on 6×4×3 cells, and five variables."""
    return random_fields((6, 4, 3))
