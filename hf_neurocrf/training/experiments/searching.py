"""Random search over the four settings that Rondeau and Su tuned, scored on validation data."""

from collections.abc import Mapping
from math import ceil, isfinite
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.sources.coverage import can_be_scored
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.training.experiments.comparison import merged
from hf_neurocrf.training.experiments.identity import Job
from hf_neurocrf.training.experiments.jobs import require, run_all
from hf_neurocrf.training.preparing.run_data import Sentences
from hf_neurocrf.training.run import encoder_config

Ranges = Mapping[str, tuple[float, float]]

_OF_TRAINER = ("learning_rate", "weight_decay")
_OF_MODEL = ("hidden_size", "lstm_size", "dropout")
_RATE_FACTOR = 4  # learning rates are searched from the default divided by this to the default times this


def search(
    sentences: Sentences,
    output: str | Path,
    *,
    trials: int = 20,
    ranges: Ranges | None = None,
    seed: int = 42,
    jobs: int | None = None,
    keep_models: bool = False,
    **shared: Any,
) -> Any:
    """Tune the learning rate, weight decay, dropout and hidden size by random search, scored on validation data.

    Trials that `output` already has are not repeated, and killed ones resume, so more can be added later. This needs
    the package's `experiments` extra.

    Args:
        sentences: the training data: a list of `Sentence`, or a `datasets` split.
        output: the folder for the trials' scores.
        trials: how many draws of settings to train.
        ranges: the lowest and highest value of any of "learning_rate", "weight_decay", "dropout", "hidden_size" and
            "lstm_size", in place of the default range. A setting that `shared` fixes is not searched.
        seed: the random seed for drawing the settings and for each training run.
        jobs: how many runs at once: by default one for each core, up to 4, or one on a GPU.
        keep_models: whether to keep each trial's model, under `output`.
        **shared: the other arguments of `train`, except `test`.

    Returns:
        The Optuna study, whose `best_params` are the answer. A trial that diverged has failed, and each other has
        the "epoch" that it kept among its `user_attrs`.

    Raises:
        NeuroCRFError: for a range that cannot be searched, or if every trial diverges.

    Examples:
        >>> from hf_neurocrf import read_corpus, search
        >>> sentences = read_corpus("examples/data/train.conll")
        >>> study = search(sentences, "runs/search", trials=2, jobs=1, num_train_epochs=1)
        >>> sorted(study.best_params)
        ['dropout', 'hidden_size', 'learning_rate', 'weight_decay']
    """
    require("optuna")
    import optuna

    is_partial = isinstance(sentences, list) and not any(map(can_be_scored, sentences))
    lacks_validation = shared.get("validation_size") == 0 or (is_partial and shared.get("validation") is None)
    if shared.get("test") is not None or lacks_validation:
        raise NeuroCRFError("a search is scored on validation data: it needs some, and takes no test data")
    if trials < 1 or not 0 <= seed < 2**32:
        raise NeuroCRFError("a search needs at least one trial, and a seed from 0 to 2**32 - 1")
    space = _search_space(ranges or {}, shared)

    class Sampler(optuna.samplers.RandomSampler):
        def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
            """Round each draw to three significant digits, which are easy to copy into a command."""
            value = super().sample_independent(study, trial, param_name, param_distribution)
            rounded = value if isinstance(value, int) else float(f"{value:.3g}")
            return min(max(rounded, param_distribution.low), param_distribution.high)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=Sampler(seed))
    optuna.logging.set_verbosity(verbosity)
    asked = {f"trial {number:03}": study.ask(space) for number in range(trials)}
    named = {name: merged({"sentences": sentences, **shared}, _as_job(trial.params)) for name, trial in asked.items()}
    log = run_all(named, [seed], Path(output), jobs, keep_models)
    for name, trial in asked.items():
        if (run := log.runs[name, seed]).diverged:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        else:
            trial.set_user_attr("epoch", run.epoch)
            study.tell(trial, run.score)
    if all(log.runs[name, seed].diverged for name in asked):
        raise NeuroCRFError("every trial diverged: search lower learning rates, in another folder")
    return study


def _as_job(params: Mapping[str, Any]) -> Job:
    """Return a trial's settings as arguments of `train`."""
    of_model = {name: value for name, value in params.items() if name in _OF_MODEL}
    return {name: value for name, value in params.items() if name in _OF_TRAINER} | {"model_settings": of_model}


def _search_space(given: Ranges, shared: Job) -> dict[str, Any]:
    """Return Optuna's distribution for each setting: over the given range, or the default one unless it is fixed."""
    settings = {**(shared.get("model_settings") or {}), **shared}
    fixed = {name for name, value in settings.items() if value is not None}
    if fixed & {"hidden_dropout", "classifier_dropout"}:
        fixed.add("dropout")
    if unknown := given.keys() - {*_OF_TRAINER, *_OF_MODEL}:
        raise NeuroCRFError(f"cannot search {min(unknown)}: choose from {', '.join(_OF_TRAINER + _OF_MODEL)}")
    if both := given.keys() & fixed:
        raise NeuroCRFError(f"{argument(min(both))} has both a value and a range: give one")
    config = encoder_config(shared.get("encoder", "window"), shared.get("model_settings") or {})
    profile = profile_of(config, shared.get("freeze_encoder", False))
    rate = profile.recipe.learning_rate
    usual = {"learning_rate": (rate / _RATE_FACTOR, rate * _RATE_FACTOR), "weight_decay": (0.001, 0.3)}
    if "adam" not in str(shared.get("optim", "adamw")).lower() and usual.keys() - given.keys() - fixed:
        raise NeuroCRFError("the default ranges are AdamW's: give those of the learning rate and the weight decay")
    if not isinstance(config, NeuroCRFConfig):  # a saved model keeps its size and its dropout
        usual |= profile.search_ranges
    ranges = {name: ends for name, ends in usual.items() if name not in fixed} | dict(given)
    if not ranges:
        raise NeuroCRFError("every setting is fixed, so there is nothing to search")
    step = 1 if isinstance(config, NeuroCRFConfig) else profile.hidden_size_step
    return {name: _distribution(name, *ends, step) for name, ends in sorted(ranges.items())}


def _distribution(name: str, low: float, high: float, step: int) -> Any:
    from optuna.distributions import FloatDistribution, IntDistribution

    what = argument(f"ranges[{name!r}]")
    if name == "dropout":
        if not 0 <= low <= high < 1:
            raise NeuroCRFError(f"{what} must rise from 0 or more to under 1, got {low} to {high}")
        return FloatDistribution(low, high)
    if not (0 < low <= high and isfinite(high)):
        raise NeuroCRFError(f"{what} must be positive and must rise, got {low} to {high}")
    if name in _OF_TRAINER:
        return FloatDistribution(low, high, log=True)
    if ceil(low / step) > high // step:
        raise NeuroCRFError(f"{what}, {low} to {high}, holds no size that the encoder can have")
    return IntDistribution(step * ceil(low / step), step * int(high // step), step=step)
