"""Following the advice in a reader's error, with each value that the file allows."""

import re
from dataclasses import replace
from itertools import permutations

from hf_neurocrf import Columns, NeuroCRFError, read_corpus
from hf_neurocrf.corpus.offset_units import READINGS

COLUMN_OPTIONS = ("word", "tag", "sentence", "unknown_tag")


def choices(path):
    """For each way in which a message names an option, the option and the values to try."""
    text = path.read_bytes()[:300].decode("latin-1")
    names = list(dict.fromkeys(re.findall(r"[\w.?*-]+", text)))[:25]
    columns = [*range(1, 11), *names]
    return {
        "Columns(word=": ("word", columns),
        "Columns(tag=": ("tag", columns),
        "Columns(sentence=": ("sentence", columns),
        "Columns(unknown_tag=...)": ("unknown_tag", names),
        "Columns(unknown_tag='')": ("unknown_tag", [""]),
        "delimiter=": ("delimiter", sorted(set(re.findall(r"[^\w\n]", text)))),
        "header=True": ("header", [True]),
        "format='tsv'": ("format", ["tsv"]),
        "encoding=": ("encoding", ["utf-16", "utf-16-le", "latin-1"]),
        "comments=": ("comments", ["#"]),
        "offsets=": ("offsets", READINGS),
        "label_names=": ("label_names", [["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]]),
        "span_keys=": ("span_keys", permutations([*"1234", *names[:10]], 3)),
        "on_error='skip'": ("on_error", ["skip"]),
        "scheme": ("scheme", ["plain"]),
    }


def broken_advice(path, message, columns=None, may_go_on=True, **options):
    """Return the options that a message names, and with which no value makes the file readable.

    An option that has only one value may lead to one further error, if the advice in that works.
    """

    def works(option, value, may_go_on):
        chosen = replace(columns or Columns(), **{option: value}) if option in COLUMN_OPTIONS else columns
        given = options | ({} if option in COLUMN_OPTIONS else {option: value})
        try:
            return read_corpus(path, chosen, **given)
        except NeuroCRFError as error:
            return may_go_on and named(str(error)) and not broken_advice(path, str(error), chosen, False, **given)

    def named(message):
        return [choice for spelling, choice in choices(path).items() if spelling in message.replace(str(path), "")]

    return [
        option
        for option, values in named(message)
        if not any(works(option, value, may_go_on and values == [value]) for value in values)
    ]
