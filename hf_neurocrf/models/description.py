"""What a config says about its model, for the model card."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.hub.card import CARD_FILE, OUR_TAG, Card
from hf_neurocrf.models.configuration import NeuroCRFConfig

PREVIOUS_CARD = "README.previous.md"
NEEDS_COLUMNS = "It was trained with columns, such as POS, that raw text lacks. It does best when given them."


def describe(config: NeuroCRFConfig, name: str) -> Card:
    """Make the card of a model called `name`, with all that can be said without knowing how it was trained."""
    encoder, profile = config.text_config, profile_of(config)
    settings: dict[str, object] = {"head": config.head, "constrained": config.constrained}
    if config.head == "full-rank":
        settings["label_term"] = config.label_term
    if config.span_layers > 1:
        settings["span_layers"] = config.span_layers
    settings |= {field: getattr(encoder, field) for field in profile.card_fields}
    if config.lstm_size:
        settings["lstm_size"] = config.lstm_size
    limits = []
    if config.tag_scheme.has_spans and not config.constrained:
        limits.append("It can predict illegal tag sequences.")
    if config.num_columns or getattr(encoder, "num_columns", 0):
        limits.append(NEEDS_COLUMNS)
    return Card(
        name=name,
        head=config.head,
        scheme=config.tag_scheme.name,
        labels=config.labels,
        encoder=config.base_model_id or profile.description,
        base_model=config.base_model_id,
        settings=settings,
        limits=limits,
    )


def update_card(config: NeuroCRFConfig, folder: Path, draft: Path) -> None:
    """Write a card in the draft of a save, unless the folder has one that is not ours, or that is this model's.

    A card that is replaced may have been edited, so it is kept under another name.
    """
    if (card := folder / CARD_FILE).exists():
        if OUR_TAG.encode() not in card.read_bytes() or not _holds_another_model(folder, config):
            return
        shutil.copy(card, draft / PREVIOUS_CARD)
    describe(config, folder.resolve().name).write(draft)


def _holds_another_model(folder: Path, config: NeuroCRFConfig) -> bool:
    with suppress(OSError, ValueError, KeyError, RecursionError):
        saved = json.loads((folder / "config.json").read_bytes())
        return (saved["head"], set(saved["id2label"].values())) != (config.head, set(config.labels))
    return False


def hub_id(name_or_dir: str | Path) -> str | None:
    """Return a Hub id unchanged, and None for a local folder, whose path would mean nothing to a card's readers."""
    return None if Path(name_or_dir).exists() else str(name_or_dir)
