"""The Trainer's progress on stderr: one bar, and a short line for each log."""

import sys
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback

_SHOWN = ("loss", "eval_loss", "eval_f1", "eval_accuracy")


class Progress(TrainerCallback):
    """Stands in for the stock callbacks, which print every figure, and to stdout."""

    steps = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self.bar = tqdm(total=state.max_steps, initial=state.global_step, unit="step", disable=hidden, leave=False)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.steps += 1
        self.bar.update()

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        figures = [f"{name.replace('eval_', 'validation ')} {logs[name]:.4f}" for name in _SHOWN if name in logs]
        if figures and state.is_world_process_zero:
            tqdm.write(f"epoch {state.epoch:.3g}: {', '.join(figures)}", file=sys.stderr)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.close()

    def close(self) -> None:
        """Before an error is printed, too, or the bar would be wiped over it."""
        if hasattr(self, "bar"):
            self.bar.close()
