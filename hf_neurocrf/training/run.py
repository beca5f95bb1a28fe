"""One training run, from sentences to a saved model and its card."""

import logging
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import transformers
from accelerate.utils import broadcast_object_list

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import Evaluation
from hf_neurocrf.hub.push import model_files, push_folder
from hf_neurocrf.hub.saving import discard_drafts, staged
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.models import NeuroCRFForTokenClassification, NeuroCRFTokenizer
from hf_neurocrf.models.description import describe
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.training import checkpoints
from hf_neurocrf.training.data import RunData, Sentences
from hf_neurocrf.training.features import encode_sentences
from hf_neurocrf.training.fitting import fit
from hf_neurocrf.training.start import encoder_config, recipe_for, starting_model

logger = logging.getLogger(__name__)

_CARD_SETTINGS = ("learning_rate", "per_device_train_batch_size", "num_train_epochs", "weight_decay", "seed")


@dataclass(frozen=True)
class TrainingResult:
    model: NeuroCRFForTokenClassification
    tokenizer: NeuroCRFTokenizer
    scored: Sentences  # the test data, or else the validation data
    predictions: list[list[str]]
    scores: Scores


def train(
    sentences: Sentences,
    output: str | Path,
    *,
    validation: Sentences | None = None,
    test: Sentences | None = None,
    encoder: str | Path = "window",
    head: str | None = None,
    scheme: str | None = None,
    model_scheme: str | None = None,
    model_settings: Mapping[str, Any] | None = None,
    head_learning_rate: float | None = None,
    patience: int | None = None,
    data_name: str = "unnamed",
    command: str | None = None,
    **training_arguments: Any,
) -> TrainingResult:
    """Train a tagger on the stock Trainer, and save the checkpoint that does best on validation data in `output`.

    If the run is killed, the same call goes on from its last checkpoint.

    Args:
        sentences, validation, test: lists of `Sentence`, or `datasets` splits. Without validation data, a tenth of
            the sentences, up to 500, is held out.
        encoder: "window", a transformer's Hub id or folder, or a saved NeuroCRF to train further.
        head: by default low-rank, or the saved NeuroCRF's.
        scheme: the data's scheme, if it is not to be recognised.
        model_scheme: the scheme that span tags are rewritten in for the model; by default BIOES.
        model_settings: further arguments for `build_window_model` or `from_encoder_pretrained`.
        patience: evaluations without a better score before training stops; by default half the epochs, at least 3.
        data_name, command: for the model card.
        training_arguments: any fields of `TrainingArguments`. `push_to_hub` uploads the finished model alone.
    """
    output = Path(output)
    check_output(output)
    data = RunData.prepare(sentences, validation, test, scheme)
    config = encoder_config(encoder)
    recipe = recipe_for(config)
    arguments = recipe.arguments(len(data.training), data.scheme, training_arguments | {"push_to_hub": False})
    transformers.set_seed(arguments.seed)
    settings = dict(model_settings or {}) | ({"head": head} if head else {})
    model, tokenizer = starting_model(encoder, config, data, model_scheme, settings)
    logger.info(
        f"{len(data.training):,} training and {len(data.validation):,} validation sentences in {data.scheme.name}; "
        f"{model.config.num_labels} labels in {model.config.scheme}"
    )
    with arguments.main_process_first():
        features = [encode_sentences(part, tokenizer, model.config) for part in (data.training, data.validation)]

    head_rate = recipe.head_learning_rate if head_learning_rate is None else head_learning_rate
    own_folder = None if "output_dir" in training_arguments else output / checkpoints.FOLDER
    arguments.output_dir = str(own_folder or arguments.output_dir)
    described = [model.config.to_dict(), _lasting(training_arguments), str(encoder), head_rate, patience]
    run = checkpoints.fingerprint([data.training, data.validation], described)
    check_output(output, run)
    _resume(arguments, run, must_claim=own_folder is not None)
    try:
        fit(model, tokenizer, arguments, features[0], features[1], head_rate, patience)
    except Exception:
        if own_folder and arguments.should_save and not any(own_folder.glob("checkpoint-*")):
            checkpoints.release(own_folder)  # there is nothing to resume from
        raise
    scored = data.test or data.validation
    scores, predictions = Tagger(model, tokenizer).evaluate(scored, scheme)
    if arguments.should_save:
        card = describe(model.config, output.resolve().name)
        used = {name: getattr(arguments, name) for name in _CARD_SETTINGS} | {"head_learning_rate": head_rate}
        evaluation = _evaluation(scores, data_name, "test" if data.test else "validation")
        card = replace(card, data=data.sizes(), settings={**card.settings, **used}, evaluation=evaluation)
        if own_folder:
            checkpoints.note_saving(own_folder, run)
        with staged(output) as folder:
            replace(card, command=command).write(folder)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        discard_drafts(output)
        if own_folder:
            checkpoints.release(own_folder)
        if training_arguments.get("push_to_hub"):
            repo = arguments.hub_model_id or card.name
            push_folder(output, repo, arguments.hub_private_repo, arguments.hub_revision, arguments.hub_token)
    return TrainingResult(model, tokenizer, scored, predictions, scores)


def check_output(output: Path, run: str | None = "*") -> None:
    """A model that is there already may be replaced only by the `run` that was saving it."""
    if output.exists() and not output.is_dir():
        raise NeuroCRFError(f"{output} is a file: the output must be a folder")
    if (found := model_files(output)) and not (run and checkpoints.was_saving(output, run)):
        raise NeuroCRFError(f"{output} already holds a model's {found[0].name}: choose another folder, or remove it")


def _lasting(training_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that must be the same for a run to resume."""
    passing = ("hub_", "push_to_hub", "resume_from_checkpoint", "disable_tqdm", "report_to", "log")
    return {name: value for name, value in training_arguments.items() if not name.startswith(passing)}


def _resume(arguments: "transformers.TrainingArguments", run: str, must_claim: bool) -> None:
    """Unless another is named, set the last checkpoint of this same run, if there is one, in every process."""
    automatic = arguments.resume_from_checkpoint in (None, True, "True", "true")
    claims = arguments.should_save and (automatic or must_claim)
    found = broadcast_object_list([checkpoints.claim(Path(str(arguments.output_dir)), run) if claims else None])[0]
    if automatic:
        arguments.resume_from_checkpoint = found
    if arguments.resume_from_checkpoint:
        logger.info(f"resuming from {arguments.resume_from_checkpoint}")


def _evaluation(scores: Scores, dataset: str, split: str) -> Evaluation:
    method = "Labels are scored by word." if scores.f1 is None else "Spans are scored as conlleval scores them."
    return Evaluation(
        dataset, split, scores.headline(), {name: astuple(row) for name, row in scores.types.items()}, method
    )
