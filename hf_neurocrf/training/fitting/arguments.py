"""The stock Trainer's arguments, from an encoder's recipe and the user's own choices."""

import logging
import os
from collections.abc import Mapping
from math import ceil, inf
from numbers import Real
from typing import Any

import torch
import transformers

from hf_neurocrf.encoders.profile import Recipe
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.training.preparing.run_data import ENOUGH_SPANS, ENOUGH_WORDS, RunData

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_PAUSES, _WEIGHTS_PER_STEP = 100, 10_000  # a model of under a million weights is quick to save
_ABOUT_PAUSES = (
    "save_strategy",
    "save_steps",
    "save_total_limit",
    "eval_strategy",
    "eval_steps",
    "output_dir",
)
_LEAST = {
    **dict.fromkeys(["learning_rate", "weight_decay", "warmup_steps", "adam_epsilon", "dataloader_num_workers"], 0),
    **dict.fromkeys(["per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"], 1),
    "eval_accumulation_steps": 1,
}


def trainer_arguments(
    recipe: Recipe, data: RunData, rows: int, patience: int | None, overrides: Mapping[str, Any]
) -> "transformers.TrainingArguments":
    """Make the `TrainingArguments` of a run on this many rows. A default follows any field that it depends on."""
    if not 0 <= overrides.get("seed", 0) < 2**32:
        raise NeuroCRFError("the seed must be at least 0 and under 2**32")
    _check_numbers(overrides)
    strategy = overrides.get("eval_strategy", "epoch" if data.validation else "no")
    can_choose = data.can_choose_an_epoch or bool(patience) or "metric_for_best_model" in overrides
    names_a_checkpoint = str(overrides.get("resume_from_checkpoint")).lower() not in ("none", "true", "false")
    defaults = {
        "learning_rate": recipe.learning_rate,
        "warmup_steps": recipe.warmup,
        "weight_decay": recipe.weight_decay,
        "max_grad_norm": recipe.max_grad_norm,
        "train_sampling_strategy": recipe.sampling,
        "eval_strategy": strategy,
        "save_strategy": strategy if data.validation else "epoch",
        "save_steps": overrides.get("eval_steps", 500),
        "logging_strategy": "epoch" if strategy != "steps" and "logging_steps" not in overrides else "steps",
        "save_total_limit": None if names_a_checkpoint else 1,  # which the limit would delete
        "restore_callback_states_from_checkpoint": True,  # so that a resumed run keeps early stopping's count
        "load_best_model_at_end": strategy != "no" and overrides.get("save_strategy") != "no" and can_choose,
        "metric_for_best_model": _default_metric(data.scheme.has_spans, overrides),
        "use_cpu": (use_cpu := stays_on_cpu(recipe, overrides)),
        "bf16": use_cpu and recipe.prefers_bf16 and _cpu_may_take_bf16(overrides),
        "ddp_broadcast_buffers": False,  # buffers never change here, and may hold a large table of vectors
        "dataloader_pin_memory": torch.cuda.is_available() and not use_cpu,
        "disable_tqdm": False,
        "report_to": "none",
    }
    arguments = _stock_arguments(defaults | dict(overrides))
    _size_the_updates(arguments, recipe, rows, overrides)  # only now is the number of devices known
    return arguments


def log_kept_epoch(arguments: "transformers.TrainingArguments", data: RunData) -> None:
    """Say so if there is validation data, but too little to choose an epoch by."""
    if data.validation and not (data.can_choose_an_epoch or arguments.load_best_model_at_end):
        logger.info(
            f"the last epoch will be kept, since choosing one takes {ENOUGH_SPANS} validation spans in "
            f"{ENOUGH_WORDS:,} words"
        )


def stays_on_cpu(recipe: Recipe, overrides: Mapping[str, Any]) -> bool:
    """Tell whether a model with this recipe runs on the CPU. To ask for fp16 or tf32 is to ask for a GPU."""
    prefers_cpu = recipe.prefers_cpu and not (overrides.get("fp16") or overrides.get("tf32"))
    return bool(overrides.get("use_cpu", prefers_cpu or not torch.accelerator.is_available()))


def _cpu_may_take_bf16(overrides: Mapping[str, Any]) -> bool:
    """Tell whether the CPU has bfloat16 instructions, and neither the user nor a launcher has chosen a precision."""
    is_chosen = overrides.get("fp16") or "ACCELERATE_MIXED_PRECISION" in os.environ
    return not is_chosen and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def join_other_processes(recipe: Recipe, overrides: Mapping[str, Any]) -> None:
    """Under a launcher, connect this process to the others, as the run's `TrainingArguments` will."""
    shared = {name: overrides[name] for name in ("ddp_backend", "ddp_timeout") if name in overrides}
    _stock_arguments({"use_cpu": stays_on_cpu(recipe, overrides), "report_to": "none", **shared})


def _stock_arguments(fields: Mapping[str, Any]) -> "transformers.TrainingArguments":
    try:
        return transformers.TrainingArguments(**fields)
    except (ValueError, TypeError) as error:
        raise NeuroCRFError(str(error)) from error


def epochs_at_once(
    arguments: "transformers.TrainingArguments", rows: int, weights: int, overrides: Mapping[str, Any]
) -> int:
    """Return after how many epochs to validate and save a model of so many weights: more than 1 if they are short."""
    if any(name.startswith(_ABOUT_PAUSES) for name in overrides):
        return 1
    steps = min(_STEPS_BETWEEN_PAUSES, ceil(weights / _WEIGHTS_PER_STEP))
    return ceil(steps / _steps_per_epoch(arguments, rows))


def _check_numbers(overrides: Mapping[str, Any]) -> None:
    """Refuse values that the Trainer would accept, and then fail on or train wrongly with."""
    given: dict[str, Any] = {name: value for name, value in overrides.items() if isinstance(value, Real)}
    if given.get("max_steps") == 0:
        raise NeuroCRFError(f"{argument('max_steps')} must be positive, or -1 to go by the epochs")
    if given.get("max_steps", -1) <= 0 and not given.get("num_train_epochs", 1) > 0:
        raise NeuroCRFError("the number of epochs must be positive")
    if given.get("num_train_epochs") == inf:
        raise NeuroCRFError("the number of epochs must be finite, since the learning rate falls over them")
    for name, least in _LEAST.items():
        if not least <= given.get(name, least) < inf:
            raise NeuroCRFError(f"{argument(name)} must be a finite number of at least {least}, got {given[name]}")


def _size_the_updates(arguments: Any, recipe: Recipe, rows: int, overrides: Mapping[str, Any]) -> None:
    """Set the batch sizes and the epochs that the user did not, so that any machine makes about as many updates.

    The devices share the recipe's batch. A small corpus gets half of it and more epochs, to come near `min_steps`. If
    updates are larger than the recipe's all the same, there are more epochs to make up for that.
    """
    is_small = rows * recipe.epochs < recipe.min_steps * recipe.batch_size
    batch_size = recipe.batch_size // 2 if is_small else recipe.batch_size
    if "per_device_train_batch_size" not in overrides:
        share = ceil(batch_size / (max(arguments.n_gpu, 1) * _batches_at_once(arguments)))
        arguments.per_device_train_batch_size = max(share, recipe.least_device_batch)
    if "per_device_eval_batch_size" not in overrides:
        arguments.per_device_eval_batch_size = 2 * overrides.get("per_device_train_batch_size", batch_size)
    if "num_train_epochs" not in overrides:
        steps = _steps_per_epoch(arguments, rows)
        wanted = min(recipe.min_steps, recipe.max_epochs * max(steps, ceil(rows / batch_size)))
        arguments.num_train_epochs = max(recipe.epochs, ceil(wanted / steps))


def _steps_per_epoch(arguments: Any, rows: int) -> int:
    per_step = arguments.train_batch_size * arguments.gradient_accumulation_steps * _batches_at_once(arguments)
    return max(ceil(rows / per_step), 1)


def _batches_at_once(arguments: Any) -> int:
    """Return how many batches the processes take together: one each, unless Accelerate splits one between them."""
    return 1 if arguments.accelerator_config.split_batches else arguments.world_size


def _default_metric(has_spans: bool, overrides: Mapping[str, Any]) -> str:
    """Return the metric that chooses the best checkpoint by default. Refuse an override that is never computed."""
    metrics = ["f1", "precision", "recall", "accuracy", "loss"] if has_spans else ["accuracy", "loss"]
    if overrides.get("prediction_loss_only"):
        metrics = ["loss"]
    if (overrides.get("metric_for_best_model") or metrics[0]).removeprefix("eval_") not in metrics:
        raise NeuroCRFError(f"{argument('metric_for_best_model')} must be one of {', '.join(metrics)}")
    return metrics[0]
