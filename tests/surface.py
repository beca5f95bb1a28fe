"""The chosen list of what programs may rely on: `released_api.txt`, from which the manual's reference is made too.

A line holds a name, with its parameters if it is ours to call, or a command with its options. `python -m tests.surface`
prints the same list as the importable package has it now, to save at a release.
"""

import dataclasses
import inspect
from pathlib import Path
from pkgutil import resolve_name

import typer.main

from hf_neurocrf.cli import app

RELEASED = Path(__file__).with_name("released_api.txt").read_text().splitlines()
COMMANDS = typer.main.get_command(app).commands


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("hf_neurocrf")


def parsed(line):
    """A line's name, and its parameters or options."""
    name, _, parts = line.partition(": ")
    return name, parts.split("; ") if parts else []


def find(name):
    """What a name such as "Tagger.tag" or "runtime:load" stands for."""
    return resolve_name(f"hf_neurocrf.{name}" if ":" in name else f"hf_neurocrf:{name}")


def parts_now(name):
    """The parameters or options that a name has now, each with its default, and if it has one, its position."""
    if name.startswith("neurocrf "):
        return list(_options(COMMANDS[name.split()[1]]))
    value = find(name)
    if not (is_ours(value) and callable(value)) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    if name.endswith("Config"):
        # The format that new models are saved in is meant to rise.
        left_out = {field.name for field in dataclasses.fields(resolve_name("transformers:PreTrainedConfig"))}
        fields = (field for field in dataclasses.fields(value) if field.name not in {*left_out, "format_version"})
        return [f"{field.name}={_shown(field.default)}" for field in fields]
    return list(_parameters(value))


def _parameters(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        default = "" if each.default is each.empty else f"={_shown(each.default)}"
        starred = {each.VAR_KEYWORD: "**", each.VAR_POSITIONAL: "*", each.KEYWORD_ONLY: f"{each.name}{default}"}
        yield starred.get(each.kind, f"{place} {each.name}{default}")


def _options(command):
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for each in command.params:
        spellings = [arguments.index(each) + 1] if each in arguments else [*each.opts, *each.secondary_opts]
        yield from (f"{spelling}={_shown(each.default)}" for spelling in spellings)


def _shown(default):
    return repr(default) if isinstance(default, str | int | float | tuple | None) else "..."


if __name__ == "__main__":
    for name, _ in map(parsed, RELEASED):
        print(": ".join(filter(None, [name, "; ".join(parts_now(name))])))
