"""The stages of one training run: setting it up, fitting the model, saving it, and clearing up."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import transformers
from accelerate.utils import get_cpu_distributed_information
from transformers import AutoConfig, PreTrainedConfig
from xxhash import xxh3_64_hexdigest

from hf_neurocrf.data.example import Passage
from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.lookup import profile_of, small_encoders
from hf_neurocrf.encoders.transformer import hub_options
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import Card
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.hub.privacy import check_before_training
from hf_neurocrf.hub.push import push_folder
from hf_neurocrf.hub.saving import discard_drafts, sole_writer, staged
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.limits import checked_layers
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.balancing import balance
from hf_neurocrf.training.building.new_model import ModelAndTokenizer, new_model
from hf_neurocrf.training.building.saved_model import extend_saved_model
from hf_neurocrf.training.context import context_recipe
from hf_neurocrf.training.encoding import PassageEncoder, encode_passages, examples_for
from hf_neurocrf.training.fitting import checkpoints
from hf_neurocrf.training.fitting.arguments import epochs_at_once, log_kept_epoch, trainer_arguments
from hf_neurocrf.training.fitting.classic import fit_classic, suits_lbfgs
from hf_neurocrf.training.fitting.fingerprints import fingerprint, result_arguments
from hf_neurocrf.training.fitting.sharding import whole_model
from hf_neurocrf.training.fitting.trainer import run_trainer
from hf_neurocrf.training.keeping import fixed_labels, keeping_recipe
from hf_neurocrf.training.preparing.examples import origins, word_count
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.preparing.run_data import RunData
from hf_neurocrf.training.recasing import RecasedRows
from hf_neurocrf.training.run_options import TrainingOptions
from hf_neurocrf.training.run_text import split_training_data, validation_metrics, with_max_tokens

logger = logging.getLogger(__name__)

_NOT_SETTINGS = {"scheme", "data_scheme", "encoder", "labels", "id2label", "sentences", "splitting"}
_ROUNDS = _NESTING_ROUND, _FIRST_ROUND = "nesting-round", "first-round"  # folders in the output
_OF_THE_LAST_ROUND = ("output_dir", "resume_from_checkpoint", "push_to_hub")


class TrainingRun:
    """A run that is set up, with its first model and its encoded data. It writes nothing until `fit`.

    Attributes:
        arguments, options: the `TrainingArguments` and the options, with their defaults filled in.
        tokenizer: the model's tokenizer.
        uses_lbfgs: whether that fits the model, in place of the Trainer.
    """

    def __init__(
        self,
        data: RunData,
        output: Path,
        options: TrainingOptions,
        model_settings: Mapping[str, Any],
        training_arguments: Mapping[str, Any],
    ) -> None:
        self._output, self._pushes = output, training_arguments.get("push_to_hub")
        config, hub = encoder_config(options.encoder, model_settings), hub_options(model_settings)
        recipe = (profile := profile_of(config, options.freeze_encoder)).recipe
        saved = Tagger.from_pretrained(options.encoder, **hub) if isinstance(config, NeuroCRFConfig) else None
        self._saved_layers = saved.model.config.span_layers if saved else 1
        self._data = data = data.in_layers(checked_layers(model_settings.get("span_layers")), self._saved_layers)
        splitting, rows = split_training_data(data, options, saved, hub)
        recipe = context_recipe(recipe, rows, training_arguments) if splitting.context else recipe
        has_usual_rates = not options.freeze_encoder and "learning_rate" not in training_arguments
        if data.kept_types and isinstance(config.text_config, WordConfig) and has_usual_rates:
            recipe = keeping_recipe(recipe, word_count(data.training))
        recipe = replace(recipe, weight_decay=0) if data.kept_types else recipe  # which would move fixed weights too
        self.arguments = arguments = trainer_arguments(
            recipe, data, len(rows), options.patience, {**training_arguments, "push_to_hub": False}
        )
        given = options
        self.options = options = options.with_defaults(recipe, arguments.learning_rate)
        transformers.set_seed(arguments.seed)
        model, tokenizer = _initial_model(saved, data, rows, splitting, options, model_settings, profile.most_labels)
        context_tokens = min(splitting.context_tokens, model.encoder_window) if splitting.context else None
        splitting = replace(splitting, max_tokens=context_tokens or splitting.max_tokens)
        with arguments.main_process_first():
            validation_rows = as_passages(
                examples_for(data.validation, model.config), splitting, tokenizer.token_ranges
            )
            encoder = PassageEncoder(rows, tokenizer, model.config)
            training = encoder.all_rows(rows, context_tokens)
            validation = encode_passages(validation_rows, tokenizer, model.config, context_tokens)
        self._encoded = RecasedRows(training, rows, encoder, arguments.seed), validation
        tokenizer.splitting = with_max_tokens(splitting, training, model, options)
        self._model, self.tokenizer = model, tokenizer
        choices = given, model_settings, training_arguments
        self.uses_lbfgs = suits_lbfgs(model, self._encoded[0], *choices, arguments.world_size)
        spacing = epochs_at_once(arguments, len(rows), model.num_parameters(), training_arguments)
        self._epochs_at_once = 1 if options.patience else spacing  # `patience` counts validations
        self._every_log = any(name.startswith(("logging_", "eval_st")) for name in training_arguments)

        # Checkpoints go inside the output and are removed at the end, unless the user names a folder for them.
        self._own_folder = None if "output_dir" in training_arguments else output / checkpoints.FOLDER
        arguments.output_dir = str(self._own_folder or arguments.output_dir)
        settings: list[Any] = [
            asdict(options),
            asdict(recipe),
            result_arguments(training_arguments),
            model.config.to_dict(),
        ]
        taught = (each.lesson for each in chain(data.training, data.taught) if each.lesson)
        lessons = [xxh3_64_hexdigest(lesson.spans.tobytes()) for lesson in taught]
        settings += [lessons, tokenizer.splitting.to_dict(), tokenizer.init_kwargs.get("gazetteers")]
        self._fingerprint = fingerprint([origins(data.training), data.validation, origins(data.taught)], settings)

    def fit(self) -> tuple[NeuroCRFForTokenClassification, dict[str, float]]:
        """Train, or resume, and return the model that was kept, with its epoch and its validation scores."""
        arguments, own_folder, model = self.arguments, self._own_folder, self._model
        checkpoints.check_output(self._output, self._fingerprint)
        if self._pushes and arguments.should_save and self.tokenizer.holds_training_words:
            check_before_training(arguments.hub_model_id or self._output.resolve().name, arguments)
        checkpoints.set_resumption(arguments, self._fingerprint, must_claim=own_folder is not None)
        metrics = validation_metrics(model, self.tokenizer, self._data)
        try:
            if self.uses_lbfgs:
                kept = fit_classic(model, self._encoded[0], bool(arguments.disable_tqdm))
                if self._data.validation:
                    kept |= Tagger(model, self.tokenizer).evaluate(self._data.validation)[0].headline()
                return model, kept
            log_kept_epoch(arguments, self._data)
            with fixed_labels(model, self._data.kept_types, self._saved_layers):
                kept = run_trainer(
                    model,
                    self.tokenizer,
                    arguments,
                    self.options,
                    metrics,
                    *self._encoded,
                    epochs_at_once=self._epochs_at_once,
                    every_log=self._every_log,
                )
        except Exception:
            if own_folder and arguments.should_save and not any(own_folder.glob("*checkpoint-*")):
                checkpoints.release(own_folder)  # there is nothing to resume from
            raise
        return whole_model(model), kept

    def save(self, model: NeuroCRFForTokenClassification, card: Card) -> None:
        """Save the model, its tokenizer and its card as one step."""
        if not self.arguments.should_save:
            return
        if self._own_folder:
            checkpoints.note_saving(self._own_folder, self._fingerprint)
        with staged(self._output) as folder:
            card.write(folder)
            model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def finish(self, card: Card) -> None:
        """Replace the card by the one with the scores, remove the run's own checkpoints, and push if asked to."""
        arguments = self.arguments
        if not arguments.should_save:
            return
        with staged(self._output) as folder:
            card.write(folder)
        discard_drafts(self._output)
        if self._own_folder:
            checkpoints.release(self._own_folder)
        for name in _ROUNDS:
            checkpoints.release(self._output / name / checkpoints.FOLDER)
            with suppress(OSError):
                (self._output / name).rmdir()
        if self._pushes:
            push_folder(
                self._output,
                arguments.hub_model_id or card.name,
                arguments.hub_private_repo,
                arguments.hub_revision,
                arguments.hub_token,
                way_to_publish=argument("hub_private_repo=False"),
            )


def first_round(data: RunData, output: Path, *choices: Any) -> Tagger:
    """Train a model on the labels alone, to teach the run's own. The `choices` are the rest of `TrainingRun`'s."""
    logger.info("a first model learns from the labels, and then tags the other texts for the final model")
    return _earlier_round(data, output / _FIRST_ROUND, *choices)


def nesting_round(data: RunData, output: Path, *choices: Any) -> Tagger:
    """Do the same for the sources that nest their spans, so that the model can nest those of the others."""
    logger.info("a model learns from the sources that nest their spans, and then nests those of the others")
    return _earlier_round(data, output / _NESTING_ROUND, *choices)


def _earlier_round(
    data: RunData,
    folder: Path,
    options: TrainingOptions,
    model_settings: Mapping[str, Any],
    training_arguments: Mapping[str, Any],
) -> Tagger:
    """Train a model that is not saved. Its checkpoints stay until the run that it teaches has finished."""
    own = {name: value for name, value in training_arguments.items() if name not in _OF_THE_LAST_ROUND}
    run = TrainingRun(data, folder, options, model_settings, own)
    tagger = Tagger(run.fit()[0], run.tokenizer)
    balance(tagger, data, data.is_partial)
    return tagger


@contextmanager
def alone_in_its_folders(output: Path, training_arguments: Mapping[str, Any]) -> Iterator[None]:
    """Keep other runs out of the output and of any folder named for checkpoints. A launcher's first process does it."""
    folders = [output, Path(training_arguments.get("output_dir") or output)]
    with ExitStack() as locks:
        if get_cpu_distributed_information().rank == 0:
            for folder in {folder.resolve(): folder for folder in folders}.values():
                locks.enter_context(sole_writer(folder))
        yield


def encoder_config(encoder: str | Path, model_settings: Mapping[str, Any]) -> PreTrainedConfig:
    """Return the config of what `train`'s `encoder` names: a small encoder's default one, or a checkpoint's."""
    if encoder in SMALL_ENCODERS:
        return small_encoders()[str(encoder)].config_class()
    with loading(encoder, f"{', '.join(SMALL_ENCODERS)} or another encoder"):
        return AutoConfig.from_pretrained(encoder, **hub_options(model_settings) | {"trust_remote_code": False})


def _initial_model(
    saved: Tagger | None,
    data: RunData,
    passages: Sequence[Passage],
    splitting: Splitting,
    options: TrainingOptions,
    model_settings: Mapping[str, Any],
    most_labels: int,
) -> ModelAndTokenizer:
    """Return the model that the run starts from: a new one, or the `saved` one."""
    if reserved := model_settings.keys() & _NOT_SETTINGS:
        others = f"{argument('model_scheme')}, {argument('scheme')} and {argument('encoder')}"
        raise NeuroCRFError(f"{min(reserved)} is not a model setting here: see {others}")
    settings = {**model_settings, "data_scheme": data.scheme.name, "span_layers": data.span_layers}
    if saved and not data.has_own_spans:  # O alone shows no scheme
        del settings["data_scheme"]
    if options.head:
        settings["head"] = options.head
    if saved:
        model, tokenizer = extend_saved_model(saved, data, passages, options, settings)
        tokenizer.splitting = splitting
    else:
        scheme = get_scheme(options.model_scheme or ("BIOES" if data.scheme.has_spans else "plain"))
        if scheme.has_spans and not options.model_scheme and len(data.labels(scheme)) > most_labels:
            scheme = get_scheme("IOB2")
        settings["scheme"] = scheme.name
        model, tokenizer = new_model(passages, data.labels(scheme), options.encoder, splitting, settings)
    if options.freeze_encoder:
        model.encoder.requires_grad_(False)
    rows, held_out = (" passages", "texts") if data.validation and data.validation[0].source else ("", "sentences")
    logger.info(
        f"{len(passages):,} training{rows} and {len(data.validation):,} validation {held_out} "
        f"in {data.scheme.name}; {model.config.num_labels} labels in {model.config.scheme}"
    )
    return model, tokenizer
