"""Validated settings from TOML, with errors that name the key."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from dropvae.errors import ConfigError


class Settings(pydantic.BaseModel):
    """One table of a config."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        for key, value in table.items() if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else ""
                raise ValueError(
                    f"unknown key {key!r}; {hint or 'known: ' + ', '.join(cls.model_fields)}"
                )
            # pydantic would take true for the number 1.
            if isinstance(value, bool) and "bool" not in str(cls.model_fields[key].annotation):
                raise ValueError(f"{key} cannot be {str(value).lower()}")
        return table


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _anchor(location: str, info: ValidationInfo) -> str:
    if not location.strip():
        raise ValueError("the path is empty")
    if "://" in location:
        return location
    folder = (info.context or {}).get("folder", Path.cwd())
    return os.path.normpath(folder / os.path.expanduser(location))  # noqa: PTH111


def _local(location: Any, info: ValidationInfo) -> Any:
    location = _text(location)
    if not isinstance(location, str) or "://" in location:
        raise ValueError(f"expected a path on a mounted file system, got {location!r}")
    return _anchor(location, info)


def as_list(value: Any) -> Any:
    """Let one item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


# A path, glob or URL. Relative paths start at the config file.
Location = Annotated[str, BeforeValidator(_text), AfterValidator(_anchor)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(as_list), pydantic.Field(min_length=1)]
LocalPath = Annotated[Path, BeforeValidator(_local)]

S = TypeVar("S", bound=Settings)


def load_settings(
    kind: type[S], source: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()
) -> S:
    """Validate a TOML file or a mapping, after applying overrides like ``train.seed=1``."""
    if isinstance(source, Mapping):
        label, folder, table = "config", Path.cwd(), dict(source)
    else:
        path = Path(source).expanduser()
        label, folder, table = str(source), path.absolute().parent.resolve(), _read_toml(path)
    for override in overrides:
        table = _merge(table, _parse_override(override))
    try:
        return kind.model_validate(table, context={"folder": folder})
    except pydantic.ValidationError as error:
        raise ConfigError("\n".join(f"{label}: {_explain(e)}" for e in error.errors())) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save the config as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"--set expects key=value, got {override!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # the shell has eaten the quotes
    for part in reversed(key.split(".")):
        value = {part.strip(): value}
    return value


def _merge(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(table)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(table.get(key), Mapping)
        merged[key] = _merge(table[key], value) if nested else value
    return merged


def _explain(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "missing":
        return f"{key} is required"
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    else:
        cause = f"{error['msg'][0].lower()}{error['msg'][1:]}, got {error['input']!r}"
    return f"{key}: {cause}" if key else cause
