"""A command's settings by name: read from a TOML file, and written back as a command line."""

import difflib
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from .._errors import InputError

# These change where the results go and what survives an interruption, but not the model.
_NOT_RECORDED = ("out", "config", "plot", "log", "log-every", "resume", "checkpoint-every")
_BUDGETS = ("seconds", "steps")


def _parameters(context: typer.Context) -> dict[str, Any]:
    """By the names that a user types, without the leading dashes."""
    return {own.opts[0].removeprefix("--"): own for own in context.command.params}


def _use_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make a file's settings the command's defaults, so that the command line overrides them."""
    if path is None:
        return None
    parameters, defaults = _parameters(context), {}
    del parameters["config"]
    for key, value in _read(path).items():
        name = key.replace("_", "-")
        if name not in parameters:
            close = difflib.get_close_matches(name, parameters, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else "The keys are the options' names."
            raise InputError(f"{path} has the unknown key {key!r}. {remedy}")
        parameter = parameters[name]
        if parameter.name in defaults:
            raise InputError(f"{path} gives {name!r} twice; keep one of the two spellings.")
        try:
            defaults[parameter.name] = _as_typed(value, parameter)
            if name != "devices":  # checking those would also put them to use
                parameter.process_value(context, defaults[parameter.name])
        except typer.BadParameter as error:
            raise InputError(f"{path} has a bad value for {key!r}: {error.message}") from error
    context.default_map = defaults
    return path


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f'{path} is not a TOML file in UTF-8, with lines such as model = "fno". ({error})'
        ) from error


def _as_typed(value: object, parameter: Any) -> bool | str | list[str]:
    """A TOML value as it would be on the command line, where a list has commas."""
    if getattr(parameter, "is_flag", False):
        if not isinstance(value, bool):
            raise typer.BadParameter("it must be true or false, without quotes.")
        return value
    items = value if isinstance(value, list) else [value]
    if not items or any(type(item) not in (str, int, float) for item in items):
        raise typer.BadParameter("it must be a number, text in quotes, or a list of those.")
    words = [str(item) for item in items]
    return words if parameter.multiple or parameter.nargs == -1 else ",".join(words)


Config = Annotated[
    Path | None,
    typer.Option(
        help="A TOML file whose keys are these options' names. The command line overrides it; "
        "there, --no-FLAG turns off a flag that the file sets.",
        callback=_use_config,
        is_eager=True,
    ),
]


def budget_of(context: typer.Context) -> dict[str, Any]:
    """`seconds` and `steps`. Either one on the command line replaces the config file's budget."""
    sources = {name: context.get_parameter_source(name) for name in _BUDGETS}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    budget: dict[str, Any] = dict.fromkeys(_BUDGETS)
    for name in typed or _BUDGETS:
        budget[name] = context.params[name]
    return budget


def settings_of(context: typer.Context) -> dict[str, Any]:
    """The command, and the settings that made the model and are not at their defaults, as JSON."""
    values = context.params | budget_of(context)
    settings: dict[str, Any] = {"command": "fit"}
    for name, parameter in _parameters(context).items():
        value = values[parameter.name]
        if name in _NOT_RECORDED or value in (None, parameter.default, (), []):
            continue
        if isinstance(value, list | tuple):
            value = [str(item) for item in value]
        settings[name] = str(value) if isinstance(value, Path) else value
    return settings


def command_line(settings: Mapping[str, Any], out: Path) -> str:
    """The `fit` command that has these settings, quoted for a POSIX shell."""
    words = ["uapjax", "fit", *_items(settings["data"]), "--out", out]
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif name not in ("command", "data"):
            for item in _items(value):
                words += [f"--{name}", item]
    return shlex.join(map(str, words))


def _items(value: object) -> list:
    return value if isinstance(value, list) else [value]
