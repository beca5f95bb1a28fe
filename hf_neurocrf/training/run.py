"""One training run, from sentences to a saved model."""

import logging
import random
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import transformers

from hf_neurocrf.corpus.sentence import Sentence
from hf_neurocrf.errors import NeuroCRFError, loading
from hf_neurocrf.models import NeuroCRFForTokenClassification, NeuroCRFTokenizer
from hf_neurocrf.tags.schemes import Scheme, get_scheme, scheme_of_data, scheme_of_held_out
from hf_neurocrf.training.features import encode_sentences
from hf_neurocrf.training.fitting import fit
from hf_neurocrf.training.recipes import TRANSFORMER, WINDOW
from hf_neurocrf.training.window import build_window_model, text_unit

logger = logging.getLogger(__name__)

Trained = tuple[NeuroCRFForTokenClassification, NeuroCRFTokenizer]

_MODEL_FILES = ("config.json", "model*.safetensors*", "pytorch_model*.bin", "tokenizer.json", "tokenizer_config.json")
_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 500


def train(
    sentences: Sequence[Sentence],
    output: str | Path,
    *,
    validation: Sequence[Sentence] | None = None,
    encoder: str | Path = "window",
    head: str = "low-rank",
    scheme: str | None = None,
    model_scheme: str = "BIOES",
    model_settings: Mapping[str, Any] | None = None,
    head_learning_rate: float | None = None,
    patience: int | None = None,
    **training_arguments: Any,
) -> Trained:
    """Train a tagger on the stock Trainer, and save the checkpoint that does best on validation data in `output`.

    Args:
        validation: by default a tenth of the sentences, up to 500, is held out.
        encoder: "window", or a transformer's Hub id or folder.
        scheme: the data's scheme, if it is not to be recognised.
        model_scheme: the scheme that span tags are rewritten in for the model.
        model_settings: further arguments for `build_window_model` or `from_encoder_pretrained`.
        patience: evaluations without a better score before training stops; by default half the epochs, at least 3.
        training_arguments: any fields of `TrainingArguments`.
    """
    output = Path(output)
    check_output(output)
    data_scheme = _recognise_scheme(sentences, validation, scheme)
    target = get_scheme(model_scheme) if data_scheme.has_spans else data_scheme
    if data_scheme.has_spans and not target.has_spans:
        raise NeuroCRFError(
            "the model's scheme must be a span scheme; to treat the tags as plain, set the data's scheme"
        )
    if validation is None:
        sentences, validation = hold_out(sentences)
    labels = target.complete_labels(tag for sentence in [*sentences, *validation] for tag in sentence.tags)
    logger.info(
        f"{len(sentences):,} training and {len(validation):,} validation sentences in {data_scheme.name}; "
        f"{len(labels)} labels in {target.name}"
    )
    recipe = WINDOW if encoder == "window" else TRANSFORMER
    metric = "f1" if target.has_spans else "accuracy"
    arguments = _training_arguments(recipe.arguments(len(sentences), metric, training_arguments))
    transformers.set_seed(arguments.seed)
    settings = {"head": head, "scheme": target.name, "data_scheme": data_scheme.name, **(model_settings or {})}
    model, tokenizer = _build(encoder, sentences, labels, settings)
    training_set, validation_set = (encode_sentences(part, tokenizer, model.config) for part in (sentences, validation))

    output.mkdir(parents=True, exist_ok=True)
    keeps_checkpoints = "output_dir" in training_arguments
    checkpoints = (
        training_arguments["output_dir"] if keeps_checkpoints else tempfile.mkdtemp(prefix="checkpoints-", dir=output)
    )
    arguments.output_dir = checkpoints
    head_rate = recipe.head_learning_rate if head_learning_rate is None else head_learning_rate
    fit(model, tokenizer, arguments, training_set, validation_set, head_rate, patience)
    model.save_pretrained(output)
    tokenizer.save_pretrained(output)
    if not keeps_checkpoints:
        shutil.rmtree(checkpoints)
    return model.eval(), tokenizer


def check_output(output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise NeuroCRFError(f"{output} is a file: the output must be a folder")
    if found := [path.name for pattern in _MODEL_FILES for path in output.glob(pattern)]:
        raise NeuroCRFError(f"{output} already holds a model ({found[0]}): choose another folder, or remove it")


def hold_out(sentences: Sequence[Sentence]) -> tuple[list[Sentence], list[Sentence]]:
    """Training and validation parts. The split ignores the run's seed, so that runs can be compared."""
    if len(sentences) < 2:
        raise NeuroCRFError("at least two sentences are needed, since one is held out for validation")
    count = min(ceil(_VALIDATION_SHARE * len(sentences)), _MAX_VALIDATION)
    held = set(random.Random(0).sample(range(len(sentences)), count))
    return [s for i, s in enumerate(sentences) if i not in held], [sentences[i] for i in sorted(held)]


def _recognise_scheme(sentences: Sequence[Sentence], validation: Sequence[Sentence] | None, name: str | None) -> Scheme:
    if not sentences or (validation is not None and not validation):
        raise NeuroCRFError("the training and validation data must each hold a sentence")
    training_tags, validation_tags = ([s.tags for s in part] for part in (sentences, validation or ()))
    scheme = scheme_of_data(training_tags, name)
    illegal = sum(map(scheme.count_illegal, training_tags))
    illegal += sum(map(scheme_of_held_out(validation_tags, scheme, name).count_illegal, validation_tags))
    if illegal:
        logger.warning(
            f"repaired {illegal:,} transitions that {scheme.name} forbids: "
            "a tag that cannot continue the span before it ends that span, and opens a new one unless it is O"
        )
    return scheme


def _training_arguments(fields: dict[str, Any]) -> "transformers.TrainingArguments":
    try:
        return transformers.TrainingArguments(**fields)
    except ValueError as error:
        raise NeuroCRFError(str(error)) from error


def _build(encoder: str | Path, sentences: Sequence[Sentence], labels: list[str], settings: dict[str, Any]) -> Trained:
    if encoder == "window":
        return build_window_model(sentences, labels, **settings)
    unit = text_unit(word for sentence in sentences for word in sentence.words)
    # The head has a learning rate of its own here, so the transitions need less of a lift. Adam needs float32 weights.
    settings = {"transition_scale": 10.0, "dtype": "float32"} | settings
    with loading(encoder, "an encoder"):
        model = NeuroCRFForTokenClassification.from_encoder_pretrained(encoder, labels, **settings)
        return model, NeuroCRFTokenizer.from_encoder_pretrained(encoder, unit)
