import matplotlib
import pytest

from dropvae.plots.quality import plot_sweep
from dropvae.plots.style import clock, one_axes, panels, save, short, text, to_bytes

ROWS = [
    {"latents": n, "beta": beta, "error": beta / n, "pca_error": 1 / n}
    for n in (3, 1, 2)
    for beta in (1e-3, 1e-4)
]


def test_files_depend_on_neither_the_time_nor_the_users_settings(tmp_path, monkeypatch):
    save(plot_sweep(ROWS), tmp_path / "a.png", ["pdf", "svg"])
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000")
    with matplotlib.rc_context({"font.size": 20, "savefig.transparent": True}):
        save(plot_sweep(ROWS), tmp_path / "b.png", ["pdf", "svg"])
    for kind in ("png", "pdf", "svg"):
        assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()


def test_a_name_is_never_mathtext():
    figure, ax = one_axes(None, (2, 2))
    ax.set_title(r"$\nonsense^$")
    with pytest.raises(ValueError, match="nonsense"):
        to_bytes(figure, "png")
    ax.set_title(text(r"$\nonsense^$ \$ $"))
    assert to_bytes(figure, "png").startswith(b"\x89PNG")


def test_a_long_name_keeps_both_ends():
    assert short("atex_25km_40m_with_new_kernel_double") == "atex_25km_40m…ernel_double"


def test_the_wrong_number_of_axes_is_refused():
    with pytest.raises(ValueError, match="2×3 axes, got 1"):
        panels(one_axes(None)[1], 2, 3)


def test_clock():
    words = [clock(t) for t in (0, 45, 3600, 4830, -600)]
    assert words == ["0 min", "45 s", "1 h", "1 h 20 min 30 s", "−10 min"]


def test_the_sweep_has_a_line_for_each_beta_and_one_for_pca():
    figure, ax = one_axes(None)
    assert plot_sweep(ROWS, ax) is figure
    assert [list(line.get_ydata()) for line in ax.lines] == [
        [top / n for n in (1, 2, 3)] for top in (1e-4, 1e-3, 1)
    ]
