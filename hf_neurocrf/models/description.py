"""What a config says about its model, for the card."""

from pathlib import Path

from hf_neurocrf.hub.card import Card
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.words.configuration import BiLSTMConfig, FeaturesConfig, WindowConfig

_EMBEDDING = ("hidden_size", "word_dim", "input_dropout", "hidden_dropout")
_ENCODERS: dict[type, tuple[str, tuple[str, ...]]] = {
    WindowConfig: ("a window encoder", ("window", "hidden_act", *_EMBEDDING)),
    BiLSTMConfig: ("a BiLSTM encoder", ("num_hidden_layers", *_EMBEDDING)),
    FeaturesConfig: ("indicator features", ("num_indicators", "hidden_dropout")),
}


def describe(config: NeuroCRFConfig, name: str) -> Card:
    encoder = config.text_config
    settings: dict[str, object] = {"head": config.head, "constrained": config.constrained}
    settings |= {"label_term": config.label_term} if config.head == "full-rank" else {}
    limits = [] if config.constrained or not config.tag_scheme.has_spans else ["It can predict illegal tag sequences."]
    kind, shown = _ENCODERS.get(type(encoder), (f"a {encoder.model_type} encoder", ()))
    settings |= {name: getattr(encoder, name) for name in shown}
    settings |= {"lstm_size": config.lstm_size} if config.lstm_size else {}
    if (encoder if shown else config).num_columns:
        limits.append("It was trained with columns, such as POS, that raw text lacks. It does best when given them.")
    base_model = config.base_model_id
    return Card(
        name,
        config.head,
        config.tag_scheme.name,
        config.labels,
        base_model or kind,
        base_model,
        settings=settings,
        limits=limits,
    )


def hub_id(name_or_dir: str | Path) -> str | None:
    """A folder on this machine means nothing to a card's readers."""
    return None if Path(name_or_dir).exists() else str(name_or_dir)
