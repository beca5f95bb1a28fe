"""The runtime's tagger over a torch model."""

from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoConfig, AutoTokenizer

from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.encoders.placement import input_device
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import loading
from hf_neurocrf.hub.push import TOKENIZER_FILES
from hf_neurocrf.hub.saving import read_whole_save
from hf_neurocrf.inference.model_scorer import ModelScorer
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.models.tokenization import NeuroCRFTokenizer
from hf_neurocrf.runtime.bundle import is_bundle
from hf_neurocrf.runtime.core import Core, tokens_per_batch
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.labels import Labels

_GPU_TOKENS_PER_BATCH = 2**14  # a CPU's batch would leave a GPU waiting for Python; the size has not been timed


class Tagger(TextTagger):
    """Tags with a model: split words by `tag`, and raw texts by a call. A loaded bundle has the same methods.

    A sentence of any length is tagged whole. Several threads may share one tagger.

    Args:
        model: a `NeuroCRFForTokenClassification`, which is put in eval mode.
        tokenizer: the model's tokenizer, or its transformer's stock one.

    Raises:
        NeuroCRFError: if the tokenizer's sizes show that it is another model's.

    Examples:
        >>> from hf_neurocrf import Tagger, read_corpus, train
        >>> _ = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> Tagger.from_pretrained("runs/tagger").tag([["It", "rained", "in", "Port", "Arden"]])
        [['O', 'O', 'O', 'B-LOC', 'I-LOC']]
    """

    def __init__(self, model: NeuroCRFForTokenClassification, tokenizer: Any) -> None:
        self._scorer, config = ModelScorer(model.eval()), model.config
        self.tokenizer = tokenizer if isinstance(tokenizer, NeuroCRFTokenizer) else NeuroCRFTokenizer.wrap(tokenizer)
        if not self.tokenizer.fits(config):
            raise NeuroCRFError(
                f"this tokenizer, of {self.tokenizer.vocab_size:,} tokens, is not the one that the model was built with"
            )
        pairs = int(model.classifier.legal_pairs.sum()) if config.head == "full-rank" else 1
        tokens = _GPU_TOKENS_PER_BATCH if input_device(model).type == "cuda" else profile_of(config).words_per_batch
        batch_tokens = tokens_per_batch(tokens, pairs * config.span_layers)
        splitting = self.tokenizer.splitting_for(config)
        core = Core(Labels.of(config), self.tokenizer.new_ids(splitting), self._scorer, splitting, batch_tokens)
        super().__init__(core, config.data_columns, config.data_digests)

    @property
    def model(self) -> NeuroCRFForTokenClassification:
        """The model. Its weights may change, and it may move to another device, between any two calls."""
        return self._scorer.model

    @classmethod
    def from_pretrained(
        cls,
        name_or_dir: str | Path,
        device: str | torch.device = "cpu",
        revision: str | None = None,
        **hub_options: Any,
    ) -> Self:
        """Open a saved model and its tokenizer. No code from the model's folder is run.

        Args:
            name_or_dir: the model's folder or Hub id.
            device: where to run it, such as "cpu" or "cuda".
            revision: a branch, tag or commit on the Hub.
            **hub_options: where else to look, and how: `token`, `cache_dir`, `subfolder` or `local_files_only`.

        Raises:
            NeuroCRFError: if there is no whole NeuroCRF model there, or the device cannot be used.
        """
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without the device
            raise NeuroCRFError(f"cannot use the device {device}: {error}") from error
        if Path(name_or_dir).is_file():
            raise NeuroCRFError(f"{name_or_dir} is a file: give the model's folder")
        if is_bundle(name_or_dir):
            raise NeuroCRFError(f"{name_or_dir} is a bundle, which `runtime.load` opens: give the model here")
        source: dict[str, Any] = {"revision": revision or "main", **hub_options, "trust_remote_code": False}
        folder = Path(name_or_dir, source.get("subfolder", ""))

        def read() -> Any:
            if not isinstance(AutoConfig.from_pretrained(name_or_dir, **source), NeuroCRFConfig):
                raise NeuroCRFError(f"{name_or_dir} is not a NeuroCRF model: train one on it, or upgrade it")
            if folder.is_dir() and not all((folder / name).exists() for name in TOKENIZER_FILES):
                raise NeuroCRFError(f"{name_or_dir} holds no whole tokenizer: save one beside the model")
            model: Any = NeuroCRFForTokenClassification.from_pretrained(name_or_dir, **source)
            tagger = cls(model.to(device), AutoTokenizer.from_pretrained(name_or_dir, **source))
            tagger._scorer.is_sole_holder = cls is Tagger  # a subclass may have kept the model
            return tagger

        with loading(name_or_dir, "a model", Exception):  # the readers of a damaged file raise errors of many types
            return read_whole_save(folder, read)
