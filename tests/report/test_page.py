import numpy as np

from dropvae.report.page import number


def test_numbers_in_tables():
    values = [1234567, np.int64(5), 0.00012345, np.float32(286.51), None, np.nan, True, "a"]
    expected = ["1,234,567", "5", "0.000123", "286.5", "–", "–", "yes", "a"]
    assert [number(value) for value in values] == expected
