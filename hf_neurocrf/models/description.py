"""What a config says about its model, for the card."""

from pathlib import Path

from hf_neurocrf.hub.card import Card
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.window.configuration import WindowConfig


def describe(config: NeuroCRFConfig, name: str) -> Card:
    encoder = config.text_config
    settings = {"head": config.head, "constrained": config.constrained}
    limits = [] if config.constrained or not config.tag_scheme.has_spans else ["It can predict illegal tag sequences."]
    base_model = None
    if isinstance(encoder, WindowConfig):
        kind = "a window encoder"
        settings |= {key: getattr(encoder, key) for key in ("window", "hidden_size", "hidden_act", "word_dim")}
        if encoder.num_columns:
            limits.append(
                "It was trained with columns, such as POS, that raw text lacks. It does best when given them."
            )
    else:
        kind = f"a {encoder.model_type} encoder"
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
