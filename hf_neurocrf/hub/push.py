"""Uploading a saved model."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.card import CARD_FILE, with_model_name
from hf_neurocrf.hub.privacy import require_private, tokenizer_holds_words
from hf_neurocrf.hub.saving import finish_save
from hf_neurocrf.hub.shim import SHIM_FILE

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
MODEL_FILES = ("config.json", "model*.safetensors*", *TOKENIZER_FILES, SHIM_FILE, CARD_FILE)
_PUSH_OPTIONS = ("commit_message", "private", "token", "create_pr", "revision")


def take_push(options: dict[str, Any], folder: Path) -> dict[str, Any] | None:
    """Remove `push_to_hub` and `repo_id` from `save_pretrained`'s keyword arguments, so that saving uploads nothing.

    Returns:
        The keyword arguments for a later call of `push_to_hub`, or None if no push was asked for. The repository is
        named after `folder` by default.
    """
    repo_id = options.pop("repo_id", folder.resolve().name)
    if not options.pop("push_to_hub", False):
        return None
    return {"repo_id": repo_id} | {name: options[name] for name in _PUSH_OPTIONS if name in options}


def model_files(folder: Path) -> list[Path]:
    """List the files in `folder` that make up the model, leaving out checkpoints, logs and anything else."""
    return [path for pattern in MODEL_FILES for path in sorted(folder.glob(pattern))]


def push_folder(
    folder: Path, repo_id: str, private: bool | None, revision: str | None, token: str | None, way_to_publish: str
) -> str:
    """Upload the model's files, and no others, in one commit, and return the commit's id. The folder is only read.

    A model that holds training words goes to a private repository unless `private` is False. `way_to_publish` is the
    user's way to say that, for the error.
    """
    if not (folder / SHIM_FILE).is_file():
        raise NeuroCRFError(f"{folder} holds no NeuroCRF model")
    finish_save(folder)
    api = HfApi(token=token)
    try:
        if private is not False and _holds_training_words(folder):
            require_private(repo_id, token, way_to_publish)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision:
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        operations = [CommitOperationAdd(path.name, _contents(path, repo_id)) for path in model_files(folder)]
        return api.create_commit(repo_id, operations, commit_message="Upload a NeuroCRF tagger", revision=revision).oid
    except Exception as error:  # the client lets its HTTP library's errors through, and that library varies by version
        raise NeuroCRFError(f"could not push to {repo_id}; the model in {folder} is unchanged: {error}") from error


def _holds_training_words(folder: Path) -> bool:
    path = folder / "tokenizer_config.json"
    settings = json.loads(path.read_bytes()) if path.exists() else {}
    return tokenizer_holds_words(settings.get("tokenizer_class"), settings)


def _contents(path: Path, repo_id: str) -> Path | bytes:
    """Return what to upload for a file: the file itself or, for the card, a copy whose snippet loads `repo_id`."""
    return with_model_name(path.read_text("utf-8"), repo_id).encode() if path.name == CARD_FILE else path
