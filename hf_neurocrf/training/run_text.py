"""A run's raw text: how it is split, how much of it the encoder may see, and how it is scored in validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hf_neurocrf.data.example import Example, Passage
from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.tagger import Tagger
from hf_neurocrf.messages import argument
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.tags.known import Known
from hf_neurocrf.text.splitting import Splitting
from hf_neurocrf.training.building.new_model import transformer_tokens
from hf_neurocrf.training.fitting.sharding import whole_model
from hf_neurocrf.training.metrics import span_metrics
from hf_neurocrf.training.preparing.cleaning_choice import harmless_cleanings
from hf_neurocrf.training.preparing.passages import as_passages
from hf_neurocrf.training.preparing.run_data import RunData
from hf_neurocrf.training.preparing.splitter_choice import choose_splitting, report, uncrossed_breaks
from hf_neurocrf.training.run_options import TrainingOptions

_SMALLEST_WINDOW = 16  # tokens; a smaller one leaves a word too little context, whatever the training rows were like


def split_training_data(
    data: RunData, options: TrainingOptions, saved: Tagger | None, hub: Mapping[str, Any]
) -> tuple[Splitting, Sequence[Passage]]:
    """Choose the run's splitting, and return it with the passages. `saved` is the model to train further, if any."""
    is_transformer = saved is None or not isinstance(saved.model.config.text_config, WordConfig)
    token_ranges = transformer_tokens(options.encoder, hub) if is_transformer else None
    if saved is None or (is_transformer and (options.text_unit or options.word_pattern)):
        splitting = choose_splitting(data.training, token_ranges, options.overrule)
    elif options.text_unit or options.word_pattern:
        raise NeuroCRFError(f"a trained small encoder knows only its own units: leave {argument('text_unit')} out")
    else:  # a trained model keeps its units, and gives up any break or cleaning that would damage the new spans
        cleanings = [name for name in harmless_cleanings(data.training) if name in saved.splitting.cleanings]
        breaks = set(saved.splitting.breaks) & {"wraps", *uncrossed_breaks(data.training, cleanings)}
        splitting = options.overrule(replace(saved.splitting, breaks=list(breaks), cleanings=cleanings))
    if saved and saved.splitting.context and options.context is not False:
        splitting = replace(splitting, context=True, max_tokens=options.max_tokens or saved.splitting.max_tokens)
    elif splitting.context:  # a saved limit was for one sentence
        splitting = replace(splitting, max_tokens=options.max_tokens)
    if splitting.context and token_ranges is None:
        raise NeuroCRFError(f"{argument('context')} is for a transformer: a small encoder reads each sentence alone")
    report(splitting, data.training, token_ranges)
    examples = [*data.training, *data.taught] if data.taught else data.training
    return splitting, as_passages(examples, splitting, token_ranges)


def with_max_tokens(
    splitting: Splitting, rows: Any, model: NeuroCRFForTokenClassification, options: TrainingOptions
) -> Splitting:
    """Limit what the encoder sees of a raw text at once to the longest of the encoded rows that it has learnt from."""
    if splitting.context or options.max_tokens or not profile_of(model.config).sees_far:
        return splitting
    longest = max(len(row["input_ids"]) for row in rows)
    return replace(splitting, max_tokens=max(longest, splitting.max_tokens or _SMALLEST_WINDOW))


def validation_metrics(
    model: NeuroCRFForTokenClassification, tokenizer: NeuroCRFTokenizer, data: RunData
) -> Callable[[Any], dict[str, float]]:
    """Return the Trainer's `compute_metrics`. What the logits cannot show is tagged anew, as `evaluate` tags it."""
    examples = (Example.of(sentence, data.scheme) for sentence in data.validation)
    if len(model.heads) == 1 and not any(
        each.is_document or each.known != Known() or each.origin.source for each in examples
    ):
        return span_metrics(model.config)
    return lambda _rows: Tagger(whole_model(model), tokenizer).evaluate(data.validation)[0].headline()
