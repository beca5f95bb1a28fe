"""One training run, from sentences to a saved model and its card."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.leaks import file_digests
from hf_neurocrf.corpus.sources.coverage import can_be_scored
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.encoders.transformer import hub_options
from hf_neurocrf.hub.card import Card
from hf_neurocrf.inference import temperature
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.description import describe
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.decoding import Decoding
from hf_neurocrf.runtime.evaluation import evaluate
from hf_neurocrf.tags.scoring import Scores
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.training.balancing import balance
from hf_neurocrf.training.fitting import checkpoints
from hf_neurocrf.training.fitting.arguments import join_other_processes
from hf_neurocrf.training.fitting.sharding import refuse_deepspeed
from hf_neurocrf.training.preparing.run_data import RunData, Sentences
from hf_neurocrf.training.run import TrainingRun, alone_in_its_folders, encoder_config, first_round, nesting_round
from hf_neurocrf.training.run_card import evaluation, with_sources, with_temperature, with_training
from hf_neurocrf.training.run_options import TrainingOptions
from hf_neurocrf.training.teacher.teaching import Teaching

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """What `train` returns.

    Attributes:
        model, tokenizer: the ones that were saved.
        split: the part of the data that was scored: "test", or without that "validation", or else "training".
        scored: that part's sentences.
        predictions: the model's tags for them, in their own scheme.
        scores: the scores of those tags, such as `scores.f1`.
        kept: the saved checkpoint's "epoch", and its validation "f1" and "accuracy" where it has them.
        card: the model card that was saved.
        spans: the character spans that were found in each of `scored` that is a text, by its index.
    """

    model: NeuroCRFForTokenClassification
    tokenizer: NeuroCRFTokenizer
    split: str
    scored: Sentences
    predictions: list[list[str]]
    scores: Scores
    kept: Mapping[str, float]
    card: Card
    spans: Mapping[int, Sequence[Span]] = field(default_factory=dict)


def train(
    sentences: Sentences | None,
    output: str | Path,
    *,
    validation: Sentences | None = None,
    test: Sentences | None = None,
    validation_size: int | None = None,
    empty_texts: str | None = None,
    forget: str | Sequence[str] | None = None,
    encoder: str | Path = "window",
    freeze_encoder: bool = False,
    head: str | None = None,
    scheme: str | None = None,
    model_scheme: str | None = None,
    model_settings: Mapping[str, Any] | None = None,
    head_learning_rate: float | None = None,
    patience: int | None = None,
    adversarial: float | None = None,
    calibrate: bool = True,
    text_unit: str | None = None,
    word_pattern: str | None = None,
    breaks: str | Sequence[str] | None = None,
    max_tokens: int | None = None,
    context: bool | None = None,
    teacher: str | Path | None = None,
    unlabelled: Iterable[str] | None = None,
    teacher_temperature: float | None = None,
    teacher_cache: str | Path | None = None,
    data_name: str = "unnamed",
    command: str | None = None,
    **training_arguments: Any,
) -> TrainingResult:
    """Train a tagger, save the checkpoint that does best on validation data, and score it.

    If the run is killed, the same call goes on from its last checkpoint.

    Args:
        sentences: the training data: a list of `Sentence`, or a `datasets` split. A `Sentence` may be a whole
            document with character spans, from `read_corpus` or `sentence_from_text`. Each file speaks only for the
            types that it marks, and `only_types`, `partly_labelled` and `label_by_terms` say more. Of a text that
            several files hold, the last file's copy is taken. With a teacher it may be None.
        output: the folder for the model, its tokenizer and its card. It must not hold a model already.
        validation: the data that chooses the checkpoint. By default some training sentences are held out. With under
            200 spans or 2,000 words it is too small to choose by, and the last epoch is kept.
        test: data that is scored once, at the end.
        validation_size: without validation data, how many sentences to hold out: by default a tenth, up to 500.
            With 0, the last epoch's model is kept.
        empty_texts: what a text with no span is: "negative", if it holds none, or "unlabelled", if nobody opened it.
            By default the names in each file decide, and the run stops if they leave it unclear.
        forget: types of the saved NeuroCRF or of the teacher to drop.
        encoder: "window", "bilstm", "features", a transformer's Hub id or folder, or a saved NeuroCRF to train further.
            That keeps the types that the new data does not mark.
        freeze_encoder: whether to keep a pretrained encoder's weights fixed, and train only what is on top of it.
        head: "low-rank", "full-rank" or "softmax". By default low-rank, or the saved NeuroCRF's.
        scheme: the scheme of the data's tags. By default it is recognised.
        model_scheme: the scheme that span tags are rewritten in for the model; by default BIOES.
        model_settings: further arguments for `build_model`, such as `vectors`, or for a saved NeuroCRF's `extended`.
        head_learning_rate: the learning rate of everything on top of the encoder. `learning_rate` is the encoder's.
        patience: stop after this many evaluations without a better score: by default half the epochs, at least 3.
        adversarial: also learn from embeddings that are moved by this share of their length, in the direction that
            raises the loss. By default 0.05 for the window and BiLSTM encoders, and otherwise 0, which turns it off.
        calibrate: whether to fit a temperature on the validation data, as `calibrate` does. It changes no tag.
        text_unit: what raw text is split into: "words", "pieces", "tokens" or "characters". By default the coarsest
            that reaches nearly all the training spans, or the one that is most like the training words.
        word_pattern: a regular expression whose matches are the units instead.
        breaks: what no span may cross in raw text: any of "paragraphs", "lines", "wraps" and "sentences". By default
            all but "wraps", less those that the training spans cross.
        max_tokens: the most tokens of raw text that the encoder sees at once; by default, the longest training row's.
        context: whether a transformer reads the neighbouring sentences of a document together, up to `max_tokens`, by
            default 256. Spans stay within their own sentence. By default it does not, unless it is a saved NeuroCRF
            that did.
        teacher: a slower and better model, whose tags for `unlabelled` are trained on too: the folder or Hub id of a
            NeuroCRF or of a stock token classifier, or a bundle's folder.
        unlabelled: raw texts to learn from too. They are tagged by the teacher, or by the saved NeuroCRF if it
            knows every type, or else by a first model that learns from the labels.
        teacher_temperature: the student learns the teacher's distribution, softened by this; by default 2. With 0 it
            learns the best path alone.
        teacher_cache: a file that keeps the teacher's tags for later runs. By default they are kept in `output`, until
            the model is saved.
        data_name: what the model card calls the data.
        command: a command that rebuilds the model, for the model card.
        **training_arguments: any fields of `TrainingArguments`, such as `learning_rate`, `num_train_epochs` and
            `seed`. Each encoder has its own defaults, and a small one stays on the CPU unless `use_cpu=False`.
            `push_to_hub` uploads only the finished model, and privately if it holds training words.

    Returns:
        The model, its tokenizer, and its scores on the test data, or without that on the validation data.

    Raises:
        NeuroCRFError: for bad data or settings, or if the loss stops being finite.

    Examples:
        >>> from hf_neurocrf import read_corpus, train
        >>> result = train(read_corpus("examples/data/train.conll"), "runs/tagger", num_train_epochs=10)
        >>> result.split, result.scores.f1 > 0.5
        ('validation', True)
    """
    options = TrainingOptions.among(locals())
    output = Path(output)
    checkpoints.check_output(output)
    options.check()
    refuse_deepspeed(training_arguments)
    settings = model_settings or {}
    with alone_in_its_folders(output, training_arguments):
        config = encoder_config(encoder, settings)
        join_other_processes(profile_of(config).recipe, training_arguments)  # which share the teachers' texts
        of_teacher = teacher, unlabelled, teacher_temperature, teacher_cache
        teaching = Teaching(
            *of_teacher, _as_teacher(encoder, config, settings), options.forgotten, output, training_arguments
        )
        if sentences is None:
            data = teaching.alone(validation, test, scheme, validation_size)
            data_name += "" if validation or test else ", as the teacher tagged it"
        else:
            gold = RunData.prepare(sentences, validation, test, scheme, validation_size, empty_texts, teaching.types)
            data = teaching.beside(gold)
        given = data
        if settings.get("span_layers") != 1 and (nested := data.of_nested_sources()):
            data = teaching.after_nesting_round(
                data, nesting_round(nested, output, options, settings, training_arguments)
            )
        if data.needs_two_rounds:
            data = teaching.after_first_round(data, first_round(data, output, options, settings, training_arguments))
        run = TrainingRun(data, output, options, settings, training_arguments)
        model, kept = run.fit()
        model.config.data_digests = sorted({*model.config.data_digests, *_digests(sentences, validation)})
        card = with_training(describe(model.config, output.resolve().name), run, model)
        card = replace(teaching.on_card(with_sources(card, given)), data=data.sizes(), command=command)
        tagger = Tagger(model, run.tokenizer)
        balance(tagger, data, given.is_partial)
        if calibrate and data.validation:
            card = with_temperature(card, temperature.calibrate(tagger, data.validation, scheme))
        run.save(model, card)  # before it is scored, which may fail
        split, scored = given.scored
        if not any(map(can_be_scored, scored)):
            data_name += ", which is only partly labelled"
            logger.warning(
                "no data is labelled in full, so the scores tell only how many of the marked spans the model finds: "
                f"to measure its precision, give {argument('validation')} or {argument('test')}"
            )
        scores, predictions, spans, *_ = evaluate(tagger.core, scored, scheme, False, Decoding())
        card = replace(card, evaluation=evaluation(scores, data_name, split))
        run.finish(card)
        if run.arguments.should_save:
            teaching.clear_up()
    return TrainingResult(model, run.tokenizer, split, scored, predictions, scores, kept, card, spans)


def _digests(*parts: Sentences | None) -> list[str]:
    """Return the digest of each file among the data. A dataset on disk has no files, and is slow to read."""
    return [digest for part in parts if isinstance(part, (list, tuple)) for digest in file_digests(part).values()]


def _as_teacher(encoder: str | Path, config: Any, model_settings: Mapping[str, Any]) -> Tagger | None:
    """Open the saved NeuroCRF that is trained further, if `encoder` is one and it marks spans."""
    if isinstance(config, NeuroCRFConfig) and config.tag_scheme.has_spans:
        return Tagger.from_pretrained(encoder, **hub_options(model_settings))
    return None
