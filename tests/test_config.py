from pathlib import Path

import pytest

from dropvae import Study
from dropvae.errors import ConfigError

MINIMAL = 'output = "out"\n[runs]\na = "sim"\n'


def load(folder, text, *overrides):
    (folder / "study.toml").write_bytes(text.encode())
    return Study(folder / "study.toml", overrides).config


def test_a_config_as_people_type_it(tmp_path):
    text = '\ufeffoutput = "~/résultats 1"\r\n[runs]\r\n"½ N" = "my runs/é/"\r\n[cells]\r\n'
    config = load(tmp_path, text + 'threshold = "1e-5"\r\ncarry = "w"\r\n[train]\r\nsteps = 1e4')
    assert config.output == Path.home() / "résultats 1"
    assert config.runs == {"½ N": (str(tmp_path / "my runs" / "é"),)}
    assert (config.cells.threshold, config.cells.carry, config.train.steps) == (1e-5, ("w",), 10000)


def test_overrides_win_with_or_without_their_quotes(tmp_path):
    config = load(tmp_path, MINIMAL, "train.seed=3", "output=there", 'cells.carry=["w", "T"]')
    assert (config.train.seed, config.output.name, config.cells.carry) == (3, "there", ("w", "T"))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("[cells]\ntreshold = 1e-5", "cells: unknown key 'treshold'; did you mean 'threshold'"),
        ("[trian]", "unknown key 'trian'; did you mean 'train'"),
        ("[cells]\nthreshold = -1", r"cells\.threshold: .* got -1"),
        ("[cells]\nthreshold = nan", r"cells\.threshold"),
        ("[train]\nsteps = true", "steps cannot be true"),
        ("[train]\nsteps = 1.5", r"train\.steps"),
        ("[train]\nlatents = 2", r"train\.latents must be 3"),
        ("[train\n", "not valid TOML.*line 4"),
        ('"../up" = "sim"', "cannot name a run"),
        ('".." = "sim"', "cannot name a run"),
        ('A = "sim"', "would share a folder"),
        ('b = "out/fields/a.zarr"', "lies in the output folder"),
        ("b = []", r"runs\.b"),
    ],
)
def test_a_mistake_is_named(tmp_path, extra, message):
    with pytest.raises(ConfigError, match=rf"study\.toml: .*{message}"):
        load(tmp_path, MINIMAL + extra)


@pytest.mark.parametrize("name", ["demo", "paper", "paper-model"])
def test_shipped_configs_are_valid(name):
    assert Study(Path(__file__).parents[1] / "configs" / f"{name}.toml").runs[0] == "half"
