"""The `neurocrf` command. Results go to stdout; progress, logs and errors go to stderr.

A command imports torch and Transformers inside its function, so that `--help` and the commands that work on a corpus
alone start quickly.
"""

import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Annotated

import typer
import wrapt

from hf_neurocrf import __version__
from hf_neurocrf.cli.allocator import keep_freed_memory
from hf_neurocrf.cli.audit import audit
from hf_neurocrf.cli.corpus import convert, stats
from hf_neurocrf.cli.evaluate import evaluate, score
from hf_neurocrf.cli.experiments import compare, search
from hf_neurocrf.cli.inspect import inspect
from hf_neurocrf.cli.manage import export, push, upgrade
from hf_neurocrf.cli.option_groups import OPEN_ENDED, GroupedHelp, with_groups
from hf_neurocrf.cli.option_names import option_names
from hf_neurocrf.cli.redact import redact
from hf_neurocrf.cli.signals import cleaning_up_at_signals
from hf_neurocrf.cli.suggest import suggest
from hf_neurocrf.cli.tag import tag
from hf_neurocrf.cli.train_command import train
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import printable, showing_options

# At Python's default of 700, collecting garbage takes a quarter of the time to import torch and to read a corpus.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_NOT_IN_SLIM = ("accelerate", "datasets", "pyarrow", "torch", "transformers")
_COMMANDS: list[Callable[..., None]] = [train, evaluate, tag, redact, score, stats, suggest, audit, inspect]
_COMMANDS += [search, compare, convert, upgrade, push, export]

app = typer.Typer(
    help="Train and run CRF taggers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # at 80 columns, rich's tables cut the names of options short
)
for command in _COMMANDS:
    settings = OPEN_ENDED if command in (train, search, compare) else None
    summary = str(command.__doc__).partition("\n")[0]  # which would otherwise be cut to fit one line
    app.command(cls=GroupedHelp, short_help=summary, context_settings=settings)(with_groups(command))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _show_options_in_messages(
    context: typer.Context,
    _version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    context.with_resource(showing_options(option_names(context.command, str(context.invoked_subcommand))))


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line on `args`, or on the process's arguments, and exit. A user's mistake prints one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # which a notebook's is not
        sys.stdout.reconfigure(encoding="utf-8")  # output is UTF-8 in any locale, as files are
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hf_neurocrf").setLevel(logging.INFO)
    wrapt.register_post_import_hook(_hide_bars, "transformers")
    # A program that passes `args` keeps its allocator as it is.
    if args is None and sys.argv[1:2] in (["train"], ["search"], ["compare"]):
        keep_freed_memory()
    args = list(sys.argv[1:] if args is None else args)
    try:
        try:
            with cleaning_up_at_signals():
                app(args, prog_name="neurocrf", obj=args)
        finally:
            sys.stdout.flush()  # here a failure can be caught, which it cannot be as the interpreter exits
    except BrokenPipeError:  # the program that reads our output has closed it, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in _NOT_IN_SLIM:
            raise
        sys.exit(f"error: this needs {error.name}: install the whole hf-neurocrf, or tag with a bundle")
    except RecursionError as error:  # from the libraries that read options, configs and logs as JSON
        print(f"error: a value is nested too deeply ({error})", file=sys.stderr)
        sys.exit(1)
    except (NeuroCRFError, OSError) as error:
        print(f"error: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(1)


def _hide_bars(_transformers: object) -> None:
    """Turn off Transformers' bars for loading and saving."""
    import_module("transformers.utils.logging").disable_progress_bar()
