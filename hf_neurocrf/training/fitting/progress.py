"""The Trainer's progress on stderr: one bar, and a few short lines."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging import LogRecord, getLogger
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, logging

_SHOWN = {"loss": "loss", "eval_loss": "validation loss", "eval_f1": "F1", "eval_accuracy": "accuracy"}
_LINES = 10
_SECONDS_BETWEEN_LOGGED_BARS = 10  # a file keeps every state of the bar


@contextmanager
def quiet_checkpoints() -> Iterator[None]:
    """Hide Transformers' bar for each checkpoint that it writes, and its note that two are less than 1 s apart."""

    def is_wanted(record: LogRecord) -> bool:
        return "mtime may" not in record.getMessage()

    notes = getLogger("transformers.trainer_utils")
    notes.addFilter(is_wanted)
    before = logging.set_tqdm_hook(lambda make, args, options: make(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(before)
        notes.removeFilter(is_wanted)


class Progress(TrainerCallback):
    """Replaces the stock progress callbacks, which print every figure to stdout. `steps` counts this run's steps.

    Args:
        every_log: whether each of the Trainer's logs gets a line. Otherwise a run has at most ten, and the bar shows
            the figures in between.
    """

    def __init__(self, every_log: bool = False) -> None:
        self.steps, self._every_log, self._lines = 0, every_log, 0
        self._figures: dict[str, float] = {}

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.steps += 1
        if self.steps > 1:
            self.bar.update()
            return
        # The first step may compile the kernels, so a bar that timed it would promise hours.
        hidden = args.disable_tqdm or not state.is_world_process_zero
        seconds = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_BARS
        self.bar: Any = tqdm(
            total=state.max_steps,
            initial=state.global_step,
            unit="step",
            disable=hidden,
            leave=False,
            mininterval=seconds,
        )

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        self._figures |= {title: logs[name] for name, title in _SHOWN.items() if name in logs}
        if not self._figures or ("loss" in logs and control.should_evaluate):  # a validation's figures join this line
            return
        line, self._figures = ", ".join(f"{title} {value:.4f}" for title, value in self._figures.items()), {}
        awaits_validation = args.eval_strategy != "no" and "eval_loss" not in logs
        due = _LINES * state.global_step // state.max_steps
        if self._every_log or (due > self._lines and not awaits_validation):
            self._lines = due
            if state.is_world_process_zero:
                tqdm.write(f"epoch {state.epoch:.3g}: {line}", file=sys.stderr)
        elif hasattr(self, "bar"):
            self.bar.set_postfix_str(line, refresh=False)

    def close(self) -> None:
        """Remove the bar. Call this before printing an error too, or the bar's removal would wipe the error out."""
        if hasattr(self, "bar"):
            self.bar.close()
