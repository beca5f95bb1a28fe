"""The model card of a finished run."""

from dataclasses import astuple, replace

from hf_neurocrf.hub.card import Card, Evaluation
from hf_neurocrf.models.description import NEEDS_COLUMNS
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.training.fitting.classic import SETTINGS
from hf_neurocrf.training.preparing.run_data import RunData
from hf_neurocrf.training.run import TrainingRun

_TRAINER_FIELDS = ("learning_rate", "per_device_train_batch_size", "num_train_epochs", "weight_decay", "seed")


def with_training(card: Card, run: TrainingRun, model: NeuroCRFForTokenClassification) -> Card:
    """Add to a model's card the settings, the options and the hand features that it was trained with."""
    arguments, tokenizer = run.arguments, run.tokenizer
    settings = {name: getattr(arguments, name) for name in _TRAINER_FIELDS}
    settings["optim"] = getattr(arguments.optim, "value", arguments.optim)
    settings |= {name: True for name in ("bf16", "fp16") if getattr(arguments, name)}
    settings |= run.options.for_card()
    if run.uses_lbfgs:
        kept = {name: value for name, value in settings.items() if name in ("seed", "empty_texts")}
        settings = {"optim": "L-BFGS", **{name: getattr(model.encoder.config, name) for name in SETTINGS}, **kept}
        card = replace(card, settings={name: value for name, value in card.settings.items() if "dropout" not in name})
    splitting = tokenizer.splitting
    settings |= {"text_unit": splitting.unit, "breaks": ", ".join(splitting.breaks) or "none"}
    if splitting.context:
        settings["context"] = f"{splitting.max_tokens} tokens"
    if not tokenizer.word_features.given_columns:
        card = replace(card, limits=[limit for limit in card.limits if limit != NEEDS_COLUMNS])
    if names := tokenizer.word_features.names:
        settings["features"] = ", ".join(names)
    return replace(card, settings={**card.settings, **settings})


def with_sources(card: Card, data: RunData) -> Card:
    """Add to a model's card what its labels left open."""
    limits = list(card.limits)
    if data.is_partial:
        limits.append("It learnt from partial labels, so it may mark more or less than complete labels would teach.")
    if any(sentence.marked is not None for sentence in data.scored[1]):
        limits.append("Each text is scored only on the types that it is labelled for.")
    kept = {"types kept from the saved model": ", ".join(data.kept_types)} if data.kept_types else {}
    return replace(card, limits=limits, settings={**card.settings, **kept})


def with_temperature(card: Card, temperature: float) -> Card:
    """Add to a model's card the temperature that its head was divided by, unless that is 1."""
    return card if temperature == 1 else replace(card, settings={**card.settings, "temperature": round(temperature, 2)})


def evaluation(scores: Scores, dataset: str, split: str) -> Evaluation:
    """Return a run's scores as a card holds them."""
    method = "Labels are scored by word." if scores.f1 is None else "Spans are scored as conlleval scores them."
    if scores.mode == "offsets":
        method = "Raw texts are tagged as the pipeline tags them, and spans are scored by their exact offsets."
    types = {name: astuple(row) for name, row in scores.types.items()}
    return Evaluation(dataset, split, scores.headline(), types, method)
