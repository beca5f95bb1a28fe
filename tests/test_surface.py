"""The public names: that released ones stay, that each is documented, and that options and arguments agree."""

import ast
import inspect
import re
from dataclasses import fields
from importlib.metadata import version

import pytest
import typer.main
from transformers import TrainingArguments

import hf_neurocrf
from hf_neurocrf.cli import app
from hf_neurocrf.cli.option_names import option_names
from hf_neurocrf.training.run_options import TrainingOptions
from tests.surface import RELEASED, find, is_ours, parsed, parts_now
from tests.tiny import ROOT

CLI = typer.main.get_command(app)
BELOW_THE_CLI = [path for path in ROOT.glob("hf_neurocrf/**/*.py") if path.parent.name != "cli"]


def nodes(kind):
    """Each syntax node of this kind in the source below the command line."""
    trees = (ast.parse(path.read_text("utf-8")) for path in BELOW_THE_CLI)
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def test_every_released_name_parameter_and_option_is_still_there():
    released = dict(map(parsed, RELEASED))
    assert released.keys() > set(hf_neurocrf.__all__)
    assert [(name, part) for name, parts in released.items() for part in set(parts) - set(parts_now(name))] == []


def test_every_public_name_has_a_docstring():
    named = {name: find(name) for name, _ in map(parsed, RELEASED) if not name.startswith("neurocrf ")}
    for name, value in list(named.items()):
        members = [each for owner in getattr(value, "__mro__", ()) if is_ours(owner) for each in vars(owner)]
        named |= {f"{name}.{member}": getattr(value, member) for member in members if member[0] != "_"}
    ours = {name: value for name, value in named.items() if is_ours(getattr(value, "fget", value))}
    # A dataclass without a docstring is given its signature as one.
    missing = [name for name, value in ours.items() if not value.__doc__ or value.__doc__.startswith(f"{name}(")]
    assert len(ours) > 100
    assert missing == []


def test_the_version_is_the_installed_one():
    assert hf_neurocrf.__version__ == version("hf-neurocrf")


@pytest.mark.parametrize("option", fields(TrainingOptions), ids=lambda option: option.name)
def test_train_takes_and_documents_each_training_option(option):
    assert inspect.signature(hf_neurocrf.train).parameters[option.name].default == option.default
    assert f" {option.name}: " in hf_neurocrf.train.__doc__
    assert option.name in {parameter.name for parameter in CLI.commands["train"].params}


def test_no_message_below_the_command_line_names_an_option():
    docstrings = {node.value.value for node in nodes(ast.Expr) if isinstance(node.value, ast.Constant)}
    texts = {node.value for node in nodes(ast.Constant) if isinstance(node.value, str)} - docstrings
    assert [text for text in texts if re.search(r"(?<![\w-])--[a-z]", text)] == []


def test_each_argument_that_a_message_names_has_an_option_that_exists():
    calls = [call for call in nodes(ast.Call) if getattr(call.func, "id", None) == "argument"]
    named = {call.args[0].value.removesuffix("=...") for call in calls if isinstance(call.args[0], ast.Constant)}
    shown = {name: option for command in CLI.commands for name, option in option_names(CLI, command).items()}
    options = {
        option
        for command in CLI.commands.values()
        for each in command.params
        for option in each.opts + each.secondary_opts
    }
    options |= {f"--{field.name.replace('_', '-')}" for field in fields(TrainingArguments)}
    assert len(named) > 20
    assert named - shown.keys() == set()
    assert set(re.findall(r"--[\w-]+", " ".join(shown.values()))) - options == set()
