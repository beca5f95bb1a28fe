"""Groups of options, which Typer lacks: a command takes a dataclass, and each of its fields is an option."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

# Typer's settings for a command that passes the options it does not know on to TrainingArguments.
OPEN_ENDED = {"allow_extra_args": True, "ignore_unknown_options": True}


class GroupedHelp(TyperCommand):
    """A command whose help lists its options in plain text, under the titles of their `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write a section for the arguments, and one for each title."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command so that Typer sees the fields of each dataclass parameter in that parameter's place."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    parameters: list[inspect.Parameter] = []
    for name, parameter in own.items():
        if name in groups:
            parameters += map(_as_parameter, fields(groups[name]))
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @wraps(command)
    def gathered(**values: Any) -> Any:
        filled = {name: group(**{f.name: values.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        return command(**values, **filled)

    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


def _as_parameter(field: Field[Any]) -> inspect.Parameter:
    """A field is either annotated for Typer, or described in its metadata as those of `TrainingOptions` are."""
    annotation: Any = field.type
    if "help" in field.metadata:
        name = field.name.replace("_", "-")
        spelling = f"--{name}/--no-{name}" if field.default is True or annotation == bool | None else f"--{name}"
        described = field.metadata
        option = Option(spelling, help=described["help"], min=described["minimum"], rich_help_panel=described["group"])
        annotation = Annotated[str if annotation == str | Path else annotation, option]  # Typer takes no such union
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
