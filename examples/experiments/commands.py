"""Calling the command line on the user's copy of the data."""

import json
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from hf_neurocrf import Sentence, write_corpus
from hf_neurocrf.cli import app

CHUNKING = "--train conll2000/train.txt --pos-column 2"
CHUNKING_TEST = "--test conll2000/test.txt"
NER = "--train conll2003/eng.train --validation conll2003/eng.testa --pos-column 2"
NER_TEST = "--test conll2003/eng.testb"
GLOVE = "--vectors vectors/glove.6B.50d.txt"
VECTORS = f"{GLOVE} --vectors google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@contextmanager
def training_on(sentences: list[Sentence]) -> Iterator[str]:
    """The option that names a temporary file of them."""
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(path := Path(folder, "sample.conll"), sentences)
        yield shlex.join(["--train", str(path)])


@dataclass(frozen=True)
class Commands:
    data: Path
    results: Path
    jobs: int | None = None

    def compare(self, folder: str, shared: str, configurations: dict[str, str], seeds: int) -> dict:
        named = [f"--config={name}={shlex.join(self._words(own))}" for name, own in configurations.items()]
        return self._neurocrf("compare", folder, [*self._words(shared), *named, f"--seeds={seeds}"])

    def search(self, folder: str, options: str) -> dict:
        return self._neurocrf("search", folder, self._words(options))

    def file(self, name: str) -> Path:
        """Any file may be gzipped."""
        return next((path for path in (self.data / name, self.data / f"{name}.gz") if path.exists()), self.data / name)

    def _words(self, options: str) -> list[str]:
        return [str(self.file(word)) if self.file(word).is_file() else word for word in shlex.split(options)]

    def _neurocrf(self, command: str, folder: str, options: list[str]) -> dict:
        options = [*options, f"--output={self.results / folder}", "--json", *[f"--jobs={self.jobs}"] * bool(self.jobs)]
        with redirect_stdout(StringIO()) as printed:
            app([command, *options], standalone_mode=False)
        return json.loads(printed.getvalue())
