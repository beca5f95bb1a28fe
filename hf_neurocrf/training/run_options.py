"""The options of a training run, described once.

`train` takes these fields as arguments. The command line makes an option of each, the model card shows those that ask
for it, and all are part of a run's fingerprint. This module imports no torch, so that `--help` is quick.
"""

from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.text.splitting import CONTEXT_TOKENS, MIN_TOKENS, Splitting

INCOMPLETE, HEAD, FITTING, RAW_TEXT = "Incomplete labels", "The head", "Fitting", "Splitting raw text"  # in `--help`


def _option(
    group: str | None,
    default: Any,
    help: str,
    minimum: int | None = None,
    card: Literal["always", "if set", "never"] = "never",
) -> Any:
    """Declare an option, with its group, help text and lowest value on the command line, and when a card shows it."""
    return field(default=default, metadata={"group": group, "help": help, "minimum": minimum, "card": card})


@dataclass(frozen=True)
class TrainingOptions:
    """The options of a run, beside its data, its model's settings and the fields of `TrainingArguments`.

    An option that is None and has the name of a field of the encoder's `Recipe` takes its value from there.
    """

    encoder: str | Path = _option(
        None,
        "window",
        f"{', '.join(SMALL_ENCODERS)}, a transformer's Hub id or folder, or a saved NeuroCRF to train further.",
    )
    head: str | None = _option(
        HEAD, None, "low-rank, full-rank or softmax. By default low-rank, or the saved NeuroCRF's."
    )
    model_scheme: str | None = _option(
        HEAD, None, "The scheme that span tags are rewritten in for the model; by default BIOES."
    )
    validation_size: int | None = _option(
        FITTING,
        None,
        "Without validation data, how many training sentences to hold out: by default a tenth, up to 500. "
        "With 0, the last epoch's model is kept.",
        minimum=0,
    )
    empty_texts: str | None = _option(
        INCOMPLETE,
        None,
        "What a text with no span is: negative, if it holds none, or unlabelled, if nobody opened it. By default the "
        "names in each file decide.",
        card="if set",
    )
    forget: str | None = _option(
        INCOMPLETE, None, "Types of the saved NeuroCRF or the teacher to drop, with commas between them.", card="if set"
    )
    head_learning_rate: float | None = _option(
        FITTING, None, "The learning rate of everything on top of the encoder.", minimum=0, card="always"
    )
    patience: int | None = _option(
        FITTING,
        None,
        "Stop after this many evaluations without a better score: by default half the epochs, at least 3.",
        minimum=1,
    )
    adversarial: float | None = _option(
        FITTING,
        None,
        "Also learn from embeddings that are moved by this share of their length, in the direction that raises the "
        "loss. 0 turns this off, which is faster.",
        minimum=0,
        card="if set",
    )
    freeze_encoder: bool = _option(
        FITTING, False, "Keep a pretrained encoder's weights fixed, and train only what is on top of it.", card="if set"
    )
    calibrate: bool = _option(
        FITTING,
        True,
        "Fit a temperature on the validation data, so that scores tell how often a span is right. No tag changes.",
    )

    text_unit: str | None = _option(
        RAW_TEXT,
        None,
        "What raw text is split into: words, pieces, characters, or a transformer's tokens or token-words. By "
        "default the coarsest that reaches nearly all the training spans, or the one most like the training words.",
    )
    word_pattern: str | None = _option(
        RAW_TEXT, None, "Split raw text into the matches of this regular expression instead."
    )
    breaks: str | None = _option(
        RAW_TEXT,
        None,
        "What no span may cross in raw text: any of paragraphs, lines, wraps and sentences, with commas between them, "
        "or none. By default all but wraps, less those that the training spans cross.",
    )
    max_tokens: int | None = _option(
        RAW_TEXT,
        None,
        "The most tokens of raw text that the encoder sees at once. By default, as many as the longest training row.",
        minimum=MIN_TOKENS,
    )
    context: bool | None = _option(
        RAW_TEXT,
        None,
        f"Let a transformer read a document's neighbouring sentences together, by default up to {CONTEXT_TOKENS} "
        "tokens. Spans stay within their own sentence. A saved NeuroCRF keeps its own choice unless told.",
    )

    @property
    def forgotten(self) -> list[str]:
        """The types that `forget` names. From Python it may be a list."""
        names = self.forget.split(",") if isinstance(self.forget, str) else self.forget or ()
        return [name.strip() for name in names if name.strip()]

    def overrule(self, splitting: Splitting) -> Splitting:
        """Return the splitting with whatever these options say about raw text."""
        splitting = splitting if self.context is None else replace(splitting, context=bool(self.context))
        return splitting.overruled(self.text_unit, self.word_pattern, self.breaks, self.max_tokens)

    def check(self) -> None:
        """Refuse options that contradict each other, as the user gave them."""
        self.overrule(Splitting())
        if self.freeze_encoder and self.encoder in SMALL_ENCODERS:
            raise NeuroCRFError(f"a new {self.encoder} encoder has learnt nothing yet, so it cannot be frozen")
        if self.freeze_encoder and self.head_learning_rate is not None:
            raise NeuroCRFError(
                f"on a frozen encoder there is one learning rate: give {argument('learning_rate')} alone"
            )

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "TrainingOptions":
        """Pick these options out from the other arguments of `train`."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments})

    def with_defaults(self, recipe: Any, learning_rate: float) -> "TrainingOptions":
        """Return these options with the recipe's defaults filled in. The head's rate falls back on `learning_rate`."""
        values = asdict(self)
        values |= {name: getattr(recipe, name, None) for name, value in values.items() if value is None}
        if values["head_learning_rate"] is None:
            values["head_learning_rate"] = learning_rate
        return TrainingOptions(**values)

    def for_card(self) -> dict[str, Any]:
        """Return the options that the model card shows, by name."""
        shown = {}
        for each in fields(self):
            value, when = getattr(self, each.name), each.metadata["card"]
            if when == "always" or (when == "if set" and value):
                shown[each.name] = value
        return shown
