"""F1 on CoNLL-2003's test documents when their case and shape change, beside the stock pipeline and spaCy.

python -m benchmarks.real_text DATA ROWS [--systems NAME ...] [--seeds 1 2 3]

Each result is added to the JSON Lines file ROWS, and is not measured again. The table is of all that the file holds.
"""

import json
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from transformers import pipeline

from benchmarks.changed_text import CHANGES, changed
from benchmarks.data_folder import find
from benchmarks.resuming import read_rows
from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer, Sentence, Tagger, read_corpus, train

BERT, VECTORS, GLOVE = "dslim/bert-base-NER", "google-bert/bert-base-uncased", "vectors/glove.6B.50d.txt"
# spaCy's own pipeline learnt OntoNotes, whose types only roughly match these.
_FROM_ONTONOTES = {"PERSON": "PER", "ORG": "ORG", "GPE": "LOC", "LOC": "LOC", "FAC": "LOC"}
_FROM_ONTONOTES |= dict.fromkeys(["NORP", "EVENT", "LANGUAGE", "PRODUCT", "WORK_OF_ART", "LAW"], "MISC")

Find = Callable[[list[str]], Iterable[Iterable[tuple[int, int, str]]]]


def documents(data: Path, part: str) -> list[Sentence]:
    return read_corpus(find(data, f"raw_text/conll2003_{part}.jsonl"))


def window(data: Path, seed: int) -> Find:
    settings = {"vectors": [find(data, GLOVE), VECTORS]}
    with TemporaryDirectory() as folder:
        run = train(
            documents(data, "train"), folder, validation=documents(data, "dev"), model_settings=settings, seed=seed
        )
    return _by_entities(Tagger(run.model, run.tokenizer))


def upgraded(_data: Path, _seed: int) -> Find:
    model = NeuroCRFForTokenClassification.from_token_classifier(BERT)
    return _by_entities(Tagger(model, NeuroCRFTokenizer.from_encoder_pretrained(BERT)))


def stock(_data: Path, _seed: int) -> Find:
    """It takes each word's first token, and reads a long text in overlapping windows."""
    return _by_entities(pipeline("token-classification", BERT, aggregation_strategy="first", stride=128, device="cpu"))


def spacy_small(_data: Path, _seed: int) -> Find:
    import spacy

    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return lambda texts: (
        [
            (each.start_char, each.end_char, _FROM_ONTONOTES[each.label_])
            for each in doc.ents
            if each.label_ in _FROM_ONTONOTES
        ]
        for doc in nlp.pipe(texts)
    )


SYSTEMS = {"window": window, "upgraded": upgraded, "stock": stock, "spacy": spacy_small}


def _by_entities(tagger: Callable) -> Find:
    return lambda texts: ([(each["start"], each["end"], each["entity_group"]) for each in row] for row in tagger(texts))


def f1(find_spans: Find, test: list[Sentence]) -> float:
    gold = {(number, *span) for number, each in enumerate(test) for span in each.annotation.spans}
    by_text = enumerate(find_spans([each.annotation.text for each in test]))
    found = {(number, *span) for number, spans in by_text for span in spans}
    return 2 * len(gold & found) / (len(gold) + len(found))


def table(rows: list[dict]) -> str:
    """Return the mean F1 of each system under each change, in Markdown."""

    def cell(system: str, change: str) -> str:
        scores = [row["f1"] for row in rows if (row["system"], row["change"]) == (system, change)]
        return f"{100 * mean(scores):.1f}" if scores else ""

    lines = [["Text", *SYSTEMS], ["---"] * (1 + len(SYSTEMS))]
    lines += [[change, *(cell(system, change) for system in SYSTEMS)] for change in CHANGES]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()

    test = documents(arguments.data, "test")
    for system in arguments.systems:
        for seed in arguments.seeds if system == "window" else [0]:
            done = {
                row["change"] for row in read_rows(arguments.rows) if (row["system"], row["seed"]) == (system, seed)
            }
            if left := [change for change in CHANGES if change not in done]:
                find_spans = SYSTEMS[system](arguments.data, seed)
            for change in left:
                row = {
                    "system": system,
                    "seed": seed,
                    "change": change,
                    "f1": round(f1(find_spans, changed(test, change)), 5),
                }
                with arguments.rows.open("a") as file:
                    print(json.dumps(row), file=file)
    print(table(read_rows(arguments.rows)))
