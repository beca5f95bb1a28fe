"""Keeping a model that holds words of its training data out of public repositories, whichever way it is pushed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument

_WORD_TOKENIZERS = ("WordTokenizer", "WindowTokenizer")
_LISTS_OF_WORDS = ("gazetteers", "spelling_values", "column_values")


def tokenizer_holds_words(class_name: str | None, settings: Mapping[str, Any]) -> bool:
    """Tell whether a tokenizer, given its saved settings, holds a gazetteer, or training words or parts of them."""
    has_lexicon = bool(settings.get("text_splitting", {}).get("lexicon"))
    return class_name in _WORD_TOKENIZERS or has_lexicon or any(map(settings.get, _LISTS_OF_WORDS))


def require_private(repo_id: str, token: Any, way_to_publish: str) -> None:
    """Create the repository as a private one, or raise if it exists and is public.

    Args:
        repo_id: the repository that a push is about to write in.
        token: the Hub token, as the push takes it.
        way_to_publish: what the error tells the user to give, to publish the model after all.
    """
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=True, exist_ok=True).repo_id
    if api.repo_info(repo_id).private is False:
        raise NeuroCRFError(
            f"{repo_id} is public, and this model holds words of its training data or a gazetteer, so nothing was "
            f"uploaded: choose a private or a new repository, or publish the model with {way_to_publish}"
        )


def check_before_training(repo_id: str, settings: Any) -> None:
    """Refuse a public repository while the user can still change the run's `TrainingArguments`."""
    if settings.hub_private_repo is not False:
        try:
            require_private(repo_id, settings.hub_token, argument("hub_private_repo=False"))
        except NeuroCRFError:
            raise
        except Exception:  # the push reports any other fault, once the model is saved
            return


class PrivateByDefault:
    """Gives a Transformers class, which must come after it among the bases, a `push_to_hub` that leaks nothing."""

    @property
    def holds_training_words(self) -> bool:
        """Whether this holds words of the training data or a gazetteer, or belongs with a tokenizer that does."""
        raise NotImplementedError

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Upload to the Hub as the stock method does, but privately if `holds_training_words` is true.

        Args:
            repo_id: the repository, such as "my-name/my-tagger".
            **kwargs: the stock method's arguments. Only with `private=False` do training words go to a public one.

        Raises:
            NeuroCRFError: if the repository must be private, but exists and is public.
        """
        if self.holds_training_words and kwargs.get("private") is not False:
            require_private(repo_id, kwargs.get("token"), argument("private=False"))
        return super().push_to_hub(repo_id, **kwargs)  # type: ignore[misc]


def guard_the_trainer(trainer_module: Any) -> None:
    """Make the stock Trainer keep to the same rule. It creates its repository without asking the model."""
    from wrapt import wrap_function_wrapper  # here, so that a model can be timed on a GPU machine that lacks it

    wrap_function_wrapper(trainer_module, "Trainer.init_hf_repo", _init_hf_repo)


def _init_hf_repo(stock: Callable[..., None], trainer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    settings, given = trainer.args, dict(zip(("token", "private"), args, strict=False)) | kwargs
    private = settings.hub_private_repo if given.get("private") is None else given["private"]
    saved = trainer.model, trainer.processing_class, getattr(trainer.data_collator, "tokenizer", None)
    holds_words = any(getattr(part, "holds_training_words", False) for part in saved)
    if holds_words and private is not False and trainer.is_world_process_zero():
        repo_id = settings.hub_model_id or Path(settings.output_dir).absolute().name
        require_private(repo_id, given.get("token") or settings.hub_token, argument("hub_private_repo=False"))
    stock(*args, **kwargs)
