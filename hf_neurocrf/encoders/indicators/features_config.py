"""The settings of the encoder over indicators."""

from collections.abc import Collection, Sequence
from math import inf

from hf_neurocrf.encoder_names import WORDS_PER_BATCH
from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.config_fields import Number, derived, rate, setting, validated
from hf_neurocrf.encoders.profile import EncoderProfile, Recipe
from hf_neurocrf.text.features.spelling import is_spelling_feature
from hf_neurocrf.text.features.templates import names_in

_AFFIXES = ("prefix1", "prefix2", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4")


@validated
class FeaturesConfig(WordConfig):
    """The settings of the classic CRF's encoder. `build_model` takes them, and finds the indicators in the data.

    Args:
        templates: names with offsets from the word, such as "word[-1] pos[0]". Each combination of values that a
            template meets in training becomes an indicator. By default `build_model` writes templates for the words
            and for every hand feature.
        max_indicators: the most indicators to keep. The rarest are dropped first.
        hidden_size: weights for each indicator. By default `build_model` gives it one for each label.
        c1, c2, max_iterations: the L1 and L2 penalties and the most iterations, where `train` fits by L-BFGS.
        hidden_dropout: the chance that the Trainer leaves an indicator out.
        rare_word_dropout, word_dropout: the chance that training replaces a word by the unknown one. The first is
            for words that were seen once, and the second for all others.
        column_dropout: the chance that training hides a sentence's columns, such as POS, which raw text lacks.
        feature_names: what templates call the columns of `feature_ids`. `build_model` sets this field and the next.
        num_indicators: how many indicators were kept.
        num_weights: if only the weights that are not 0 are stored, their number.

    Examples:
        >>> from hf_neurocrf import FeaturesConfig
        >>> FeaturesConfig(templates=["word[0]", "word[-1] word[0]"]).max_indicators
        200000
    """

    model_type = "neurocrf-features"
    profile = EncoderProfile(
        description="indicator features",
        recipe=Recipe(learning_rate=6e-3, head_learning_rate=1e-3, batch_size=32, epochs=6, weight_decay=0.05),
        card_fields=("num_indicators", "hidden_dropout"),
        words_per_batch=WORDS_PER_BATCH,
        most_labels=64,
        spelling_features=("caps", "shape", "length", *_AFFIXES),
        outputs_label_scores=True,
    )

    templates: list[str] | tuple[str, ...] = setting(("word[0]",), "a list of strings")
    feature_names: list[str] | tuple[str, ...] = derived(())
    num_indicators: int = derived(1)
    num_weights: int | None = derived(None)
    max_indicators: int = setting(200_000, "a positive whole number", lambda count: count > 0)
    hidden_dropout: Number = rate(0.5)
    c1: Number = setting(0.03, "a number of at least 0", lambda penalty: 0 <= penalty < inf)
    c2: Number = setting(0.3, "a number of at least 0", lambda penalty: 0 <= penalty < inf)
    max_iterations: int = setting(80, "a positive whole number", lambda count: count > 0)

    def spelling_features(self, given: Collection[str]) -> Sequence[str]:
        """Return the spelling features that the user's templates name, or without such templates, the default ones."""
        if "templates" in given:
            return [name for name in names_in(self.templates) if is_spelling_feature(name)]
        return super().spelling_features(given)
