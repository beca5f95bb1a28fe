"""Four corpora on which classic CRFs are used, each with features as its users write them for CRFsuite."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.crfsuite import features as chunking_features
from hf_neurocrf import Columns, Sentence, change_scheme, read_corpus
from hf_neurocrf.tags.offsets import over_units
from hf_neurocrf.tags.schemes import get_scheme
from hf_neurocrf.text.features.spelling import shape

COMPASS = {"n", "s", "e", "w", "ne", "nw", "se", "sw"}
COMPASS |= {a + b for a in ("north", "south", "") for b in ("east", "west", "")} - {""}
STREETS = set(
    "st street ave av avenue rd road dr drive blvd boulevard ln lane ct court pl place way hwy highway pkwy parkway "
    "cir circle ter terrace trl trail plaza plz sq square pike route rte loop expy expressway fwy freeway".split()
)


def name_features(sentence: Sentence) -> list[dict[str, Any]]:
    """Flat dicts: the word, its affixes, shape and POS, and less of the two words on either side."""
    words, pos = sentence.words, sentence.columns["pos"]
    lower, shapes, items = [word.lower() for word in words], list(map(shape, words)), []
    for t, word in enumerate(lower):
        item = {"bias": 1.0, "word": word, "shape": shapes[t], "pos": pos[t], "title": words[t].istitle()}
        item |= {"p2": word[:2], "p3": word[:3], "s2": word[-2:], "s3": word[-3:], "s4": word[-4:]}
        for near, (w, s, p) in _AROUND.items():
            if 0 <= t + near < len(words):
                item[w], item[s], item[p] = lower[t + near], shapes[t + near], pos[t + near]
            else:
                item[w] = True
        items.append(item)
    return items


_AROUND = {near: [f"{near}:{name}" for name in ("word", "shape", "pos")] for near in (-2, -1, 1, 2)}


def address_features(sentence: Sentence) -> list[dict[str, Any]]:
    """Nested dicts, of the kinds that usaddress has: a word's own, and inside them those of its two neighbours."""
    own = []
    for token in sentence.words:
        word = re.sub(r"\W", "", token.lower()) or token
        own.append(
            {
                "word": not word.isdigit() and word,
                "digits": "all" if word.isdigit() else "some" if re.search(r"\d", word) else "none",
                "length": f"{word.isdigit()}{len(word)}",
                "zeros": word.isdigit() and word[len(word.rstrip("0")) :],
                "stop": token.rstrip(",").endswith("."),
                "ending": not (token[-1].isalnum() or token[-1] == ".") and token[-1],
                "compass": word in COMPASS,
                "street": word in STREETS,
                "vowel": bool(re.search("[aeiou]", word[1:])),
            }
        )
    own[0]["first"] = own[-1]["last"] = True
    around = zip([{}, *own], own, [*own[1:], {}], strict=False)
    return [item | {"before": before, "after": after} for before, item, after in around]


def character_features(sentence: Sentence) -> list[list[str]]:
    """Characters, their pairs and triples within two places, and their kinds. A space is a character too."""
    c = "^^" + "".join(sentence.words) + "$$"
    k = "".join("d" if x.isdigit() else "a" if x.isascii() and x.isalpha() else "h" if x.isalpha() else x for x in c)
    return [
        ["bias", f"k={k[t - 1 : t + 2]}", f"kk={k[t - 2 : t + 3]}"]
        + [f"{first}.{size}={c[t + first : t + first + size]}" for first, size in _RUNS]
        for t in range(2, len(c) - 2)
    ]


_RUNS = [(first, size) for size in (1, 2, 3) for first in range(-2, 4 - size)]


def split_by(pattern: str) -> Callable[[Sentence], Sentence]:
    """Return a function that splits a text with spans into the matches of a pattern."""

    def split(sentence: Sentence) -> Sentence:
        text, spans = sentence.as_text()
        ranges = [match.span() for match in re.finditer(pattern, text)]
        tags = get_scheme("IOB2").write(over_units(spans, ranges), len(ranges))
        return Sentence([text[a:b] for a, b in ranges], tags)

    return split


class Task(NamedTuple):
    """A corpus, and how CRFsuite is set up for it."""

    files: tuple[str, str | None, str]  # for training, validation and testing
    features: Callable[[Sentence], list[Any]]
    scheme: str  # of the tags that CRFsuite learns
    c1: float
    c2: float
    split: Callable[[Sentence], Sentence] | None = None

    def read(self, data: Path) -> list[Sequence[Sentence]]:
        """Return the three parts. If there is no validation file, the last 500 training sentences stand in."""
        columns = Columns() if self.split else Columns(tag=-1, extra={"pos": 2})
        training, validation, test = (name and read_corpus(data / name, columns) for name in self.files)
        return [training, validation, test] if validation else [training[:-500], training[-500:], test]

    def as_words(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """Return the words and tags that CRFsuite gets."""
        return change_scheme([self.split(each) if self.split else each for each in sentences], self.scheme)


def _parts(prefix: str) -> tuple[str, str, str]:
    return tuple(f"{prefix}{part}.jsonl.gz" for part in ("train", "dev", "test"))


_CONLL_2003 = tuple(f"conll2003/eng.{part}.gz" for part in ("train", "testa", "testb"))
# Each scheme and penalty is the best of ten on the validation data, but BIOES was no better for the addresses.
TASKS = {
    "conll2000": Task(("conll2000/train.txt.gz", None, "conll2000/test.txt.gz"), chunking_features, "BIOES", 0.1, 0.1),
    "conll2003": Task(_CONLL_2003, name_features, "BIOES", 0.02, 0.02),
    "addresses": Task(_parts("addresses/"), address_features, "IOB2", 0.02, 0.02, split_by(r"\S+")),
    "klue": Task(_parts("raw_text/klue_"), character_features, "BIOES", 0.02, 0.02, split_by(r"(?s).")),
}
