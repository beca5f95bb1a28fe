"""The Trainer, with early stopping and a learning rate for the head."""

import logging
from collections.abc import Callable
from math import ceil, isfinite, log, nan
from typing import Any

import transformers

from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.inference.out_of_memory import TorchOutOfMemoryError, is_out_of_memory
from hf_neurocrf.messages import argument
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.training.fitting.batch_order import BatchOrder
from hf_neurocrf.training.fitting.cpu_steps import cpu_shortcuts
from hf_neurocrf.training.fitting.progress import Progress, quiet_checkpoints
from hf_neurocrf.training.fitting.sharding import choose_units
from hf_neurocrf.training.run_options import TrainingOptions

logger = logging.getLogger(__name__)

_TIE_BREAK = 1e-11  # times the logarithm of a loss, this is far below the least change of a score


def run_trainer(
    model: NeuroCRFForTokenClassification,
    tokenizer: NeuroCRFTokenizer,
    arguments: "transformers.TrainingArguments",
    options: TrainingOptions,
    compute_metrics: Callable[[Any], dict[str, float]],
    training: Any,
    validation: Any,
    *,
    epochs_at_once: int = 1,
    every_log: bool = False,
) -> dict[str, float]:
    """Train the model in place on encoded sentences. `options` must have its defaults filled in.

    What the Trainer does at the end of an epoch (validate, save) is done once in `epochs_at_once`. Ten lines of
    progress are printed at most, unless `every_log` is set.

    Returns:
        The "epoch" that was kept, and its validation "f1" and "accuracy" where it has them.
    """
    from hf_neurocrf.training.adversarial import AdversarialTrainer  # the Trainer is slow to import
    from hf_neurocrf.training.fitting.collation import Collator

    # A falling learning rate gives its best epochs last, so a short patience would stop on noise.
    patience = options.patience or max(3, ceil(arguments.num_train_epochs / epochs_at_once / 2))
    stopping = transformers.EarlyStoppingCallback(patience)
    too_few = len(training) < arguments.train_batch_size or 0 < len(validation) < arguments.eval_batch_size
    if arguments.dataloader_drop_last and too_few:
        raise NeuroCRFError(f"{argument('dataloader_drop_last')} would drop all the data: it is smaller than one batch")
    progress = Progress(every_log)

    def check_loss(_model: Any, _inputs: Any, output: Any) -> None:
        """Stop at a NaN, which the Trainer would hide and train on. In float16 its scaler skips such steps itself."""
        if not (output[0].isfinite() or (arguments.fp16 and model.training)):
            raise DivergedError(
                f"the loss became {output[0].item()} after {progress.steps:,} steps: lower {argument('learning_rate')}"
            )

    hook = model.register_forward_hook(check_loss)
    try:
        trainer = AdversarialTrainer(
            adversarial=options.adversarial or 0,
            model=model,
            args=arguments,
            data_collator=Collator(tokenizer),
            train_dataset=training,
            eval_dataset=validation or None,
            compute_metrics=compute_metrics,
            preprocess_logits_for_metrics=lambda logits, _labels: logits.argmax(-1),
            callbacks=[progress, _TiesGoToTheLowerLoss(), stopping] if arguments.load_best_model_at_end else [progress],
        )
        trainer.add_callback(BatchOrder)
        trainer.add_callback(_FewerPauses(epochs_at_once))
        for stock in (transformers.ProgressCallback, transformers.PrinterCallback):
            trainer.remove_callback(stock)
        choose_units(trainer)
        _set_head_learning_rate(trainer, model, options.head_learning_rate)
        with cpu_shortcuts(trainer), quiet_checkpoints():
            trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    except Exception as error:
        if isinstance(error, NeuroCRFError):
            raise
        if is_out_of_memory(error):
            remedy = f"lower {argument('per_device_train_batch_size')}, or choose a smaller model"
            raise TorchOutOfMemoryError(f"out of memory after {progress.steps:,} steps: {remedy} ({error})") from error
        # torch reports a failed write with errors of many kinds, so the Trainer's state tells that it was saving.
        if progress.steps and trainer.control.should_save and not trainer.control.should_evaluate:
            remedy = "if the disk is full, make room and repeat the run, which will resume"
            raise OSError(f"could not write a checkpoint in {arguments.output_dir}; {remedy}: {error}") from error
        if progress.steps:
            raise
        # The Trainer checks most of its arguments only as it comes to use them, and raises errors of many kinds.
        raise NeuroCRFError(f"training could not start with these settings: {error}") from error
    finally:
        hook.remove()
        progress.close()
    trainer.accelerator.wait_for_everyone()  # each process reads the best checkpoint, which the main one then removes
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)  # so that it tags as the saved model will
    return _kept_epoch(trainer.state, arguments)


def _kept_epoch(state: Any, arguments: "transformers.TrainingArguments") -> dict[str, float]:
    """Return the epoch of the checkpoint that the Trainer ended with, and its validation scores if it has any."""
    is_best = state.best_model_checkpoint and arguments.load_best_model_at_end
    step = state.best_global_step if is_best and state.best_global_step else state.global_step
    epoch = step / state.global_step * (state.epoch or 0)
    if is_best:
        metric = arguments.metric_for_best_model
        logger.info(f"kept epoch {epoch:.3g}, step {step}: validation {metric} {abs(state.best_metric):.4f}")
        if arguments.greater_is_better and state.best_metric < 1e-8:
            logger.warning(f"the validation {metric} was always 0, so the epoch was chosen by the validation loss")
    logged = {key: value for entry in state.log_history if entry["step"] == step for key, value in entry.items()}
    figures = {name: logged[f"eval_{name}"] for name in ("f1", "accuracy") if f"eval_{name}" in logged}
    return {"epoch": epoch, **figures}


class _TiesGoToTheLowerLoss(transformers.TrainerCallback):
    """Breaks ties in the validation score by the loss. Otherwise a score that stays at 0 would keep the first epoch."""

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        metrics, name = kwargs["metrics"], f"eval_{args.metric_for_best_model.removeprefix('eval_')}"
        if args.greater_is_better and isfinite(loss := metrics.get("eval_loss", nan)):
            metrics[name] -= _TIE_BREAK * log(max(loss, 1e-30))  # after it was logged, and before it is compared


class _FewerPauses(transformers.TrainerCallback):
    """Lets only every so many epochs, counted back from the last, end with a validation and a checkpoint."""

    def __init__(self, epochs_at_once: int) -> None:
        self.epochs_at_once = epochs_at_once

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if (state.num_train_epochs - ceil(state.epoch)) % self.epochs_at_once:
            control.should_evaluate = control.should_save = False


def _set_head_learning_rate(trainer: Any, model: NeuroCRFForTokenClassification, head_rate: float | None) -> None:
    """Give the Trainer's optimiser groups of parameters, so that all outside the encoder learn at `head_rate`."""
    arguments, decayed = trainer.args, set(trainer.get_decay_parameter_names(model))
    by_settings: dict[tuple[Any, float], list[Any]] = {}
    for name, parameter in model.named_parameters():
        rate = arguments.learning_rate if name.startswith("encoder.") else head_rate
        by_settings.setdefault((rate, arguments.weight_decay if name in decayed else 0.0), []).append(parameter)
    groups = [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in by_settings.items()]
    optimizer, settings = trainer.get_optimizer_cls_and_kwargs(arguments, model)
    trainer.optimizer_cls_and_kwargs = (optimizer, settings | {"params": groups})
