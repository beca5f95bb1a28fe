"""Making the encoding of a text that was split into words point into that text, as a stock tokenizer's does."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from tokenizers import Encoding

from hf_neurocrf.text.joined_tokens import SPACE_MARKS
from hf_neurocrf.text.units import Range


def point_into_text(
    encoding: Encoding, words: Sequence[str], ranges: Sequence[Range], stock_tokens: Sequence[Range] | None
) -> None:
    """Change an encoding's offsets, which count from the start of each word, to count from that of the text.

    Args:
        encoding: the encoding, whose `char_to_token` and like methods then follow.
        words: the words as they were encoded, which cleaning may have made shorter.
        ranges: each word's range in the text.
        stock_tokens: the ranges of the text's own tokens, if the encoding's offsets say nothing of the text.
    """
    offsets: list[Range] = []
    spelt = encoding.tokens
    for word, tokens in groupby(zip(encoding.word_ids, encoding.offsets, strict=True), key=lambda token: token[0]):
        first, stop = (0, 0) if word is None else ranges[word]
        length = 0 if word is None else len(words[word])
        # A stand-in token may be longer than its word.
        own = [(min(first + a, stop), stop if b >= length else min(first + b, stop)) for _, (a, b) in tokens]
        if stock_tokens is not None and word is not None:
            has_lone_mark = len(own) > 1 and spelt[len(offsets)] in SPACE_MARKS
            own = _of_stock_tokens(stock_tokens, first, stop, len(own), has_lone_mark)
        offsets += own
    state = json.loads(encoding.__getstate__())  # an encoding's fields can be set only as unpickling sets them
    encoding.__setstate__(json.dumps(state | {"offsets": offsets}).encode())


def _of_stock_tokens(tokens: Sequence[Range], first: int, stop: int, count: int, has_lone_mark: bool) -> list[Range]:
    """Return the ranges of a word's `count` tokens. If the text's own tokens are others, each gets the word's."""
    own = tokens[bisect_right(tokens, first, key=itemgetter(1)) : bisect_left(tokens, stop, key=itemgetter(0))]
    marks = count - len(own)  # a lone mark of the space before the word covers none of it
    if marks not in (0, has_lone_mark):
        return [(first, stop)] * count
    return [(first, first)] * marks + [(max(start, first), min(end, stop)) for start, end in own]
