"""Opening a model or a bundle to tag texts with. A bundle or a small model needs no torch or Transformers."""

from pathlib import Path

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.inference.without_torch import open_without_torch
from hf_neurocrf.messages import argument
from hf_neurocrf.runtime.bundle import is_bundle, load
from hf_neurocrf.runtime.entities import TextTagger


def open_tagger(name_or_dir: str | Path, device: str = "cpu", revision: str | None = None) -> TextTagger:
    """Open a model by its folder or Hub id, or a bundle by its folder."""
    if not is_bundle(name_or_dir):
        if device == "cpu" and revision is None and (tagger := open_without_torch(Path(name_or_dir))):
            return tagger
        from hf_neurocrf.inference.tagger import Tagger

        return Tagger.from_pretrained(name_or_dir, device, revision)
    if device != "cpu" or revision is not None:
        unwanted = argument("device" if revision is None else "revision")
        raise NeuroCRFError(f"a bundle is one folder, and runs on the CPU: leave {unwanted} out, or give the model")
    return load(name_or_dir)
