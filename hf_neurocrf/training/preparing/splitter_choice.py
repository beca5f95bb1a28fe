"""Choosing, from the training data, how a model's raw text is split."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from hf_neurocrf.data.example import Example
from hf_neurocrf.messages import argument
from hf_neurocrf.tags.offsets import reachable
from hf_neurocrf.tags.spans import Span
from hf_neurocrf.text import units
from hf_neurocrf.text.breaks import BREAKS, find_breaks
from hf_neurocrf.text.cleaning import HIDING, clean
from hf_neurocrf.text.lexicon import lexicon_words
from hf_neurocrf.text.rewriting import original_ranges
from hf_neurocrf.text.sentences import sentence_starts
from hf_neurocrf.text.splitting import DOCUMENT_WORDS, Splitting, TokenRanges
from hf_neurocrf.training.preparing.cleaning_choice import harmless_cleanings

logger = logging.getLogger(__name__)

ENOUGH_REACH = 0.95  # of the training spans; a finer unit than is needed costs more than a few spans out of reach
_WORTH_PIECES = 0.01  # pieces cost little, so they are taken for a smaller gain
_CROSSING_SHARE = 0.1  # of one type's spans, which may cross a kind of break before it is given up
_CHARACTER_SHARE = 0.9  # under 1, because a corpus of characters may still keep numbers whole
_MIN_CUTS = 3
_MISCUT_SHARE = 0.005  # of the training words; a rule that cuts fewer is kept, for the marks that they do not have
_OUTSIDE_NUMBERS = r"(?<!\d){0}|{0}(?!\d)"
_LOOSE_PART = regex.compile(f"{units.CLITIC}|" + _OUTSIDE_NUMBERS.format(r"[\p{P}\p{S}]"))
_LONE_MARK = regex.compile(r"\p{M}")  # such as a Thai vowel, which only a corpus of code points has as a word
_ENGLISH_CLITIC = regex.compile(r"(?i)['\u2019](?:s|m|d|ll|re|ve|t|em|til)")


class _Text(NamedTuple):
    text: str
    spans: Sequence[Span]


def choose_splitting(
    examples: Sequence[Example],
    token_ranges: TokenRanges | None,
    overrule: Callable[[Splitting], Splitting] = lambda splitting: splitting,
) -> Splitting:
    """Choose the splitting that suits the training data.

    Args:
        examples: the training data.
        token_ranges: what finds a text's tokens, if the encoder is a transformer.
        overrule: applies the user's own choices.
    """
    cleanings = harmless_cleanings(examples)
    if not (texts := _texts(examples)):
        return overrule(replace(_like_the_words(examples), cleanings=cleanings))
    unit = _coarsest_unit(texts, cleanings, token_ranges)
    splitting = overrule(Splitting(unit, breaks=uncrossed_breaks(examples, cleanings), cleanings=cleanings))
    # The model is told its units' places if those are mostly parts of words.
    characters, spaces = sum(len(each.text) for each in texts), sum(each.text.count(" ") for each in texts)
    lacks_spaces = token_ranges is not None and 20 * spaces < characters
    return replace(splitting, marks_places=splitting.unit != "words" or lacks_spaces)


def _texts(examples: Iterable[Example]) -> list[_Text]:
    return [_Text(example.text, example.spans) for example in examples if example.text is not None]


def uncrossed_breaks(examples: Sequence[Example], cleanings: Sequence[str]) -> list[str]:
    """Return the usual kinds of break, less any that one type's spans often cross, as addresses cross lines."""
    texts = _texts(examples)
    types = Counter(span.type for text in texts for span in text.spans)
    crossing: dict[str, Counter[str]] = {kind: Counter() for kind in BREAKS}
    for text in texts:
        rewritings = clean(text.text, cleanings)
        for kind, found in find_breaks(rewritings[-1].text if rewritings else text.text).items():
            offsets = [start for start, _ in original_ranges([(offset, offset + 1) for offset in found], rewritings)]
            crossing[kind].update(span.type for span in text.spans if len(units.cut_at([span[:2]], offsets)) > 1)
    # One stray span is no evidence, unless its type has hardly any others.
    crossed = {
        kind
        for kind, counts in crossing.items()
        for name, count in counts.items()
        if count > _CROSSING_SHARE * types[name] and (count > 1 or types[name] <= 2)
    }
    return [kind for kind in Splitting().breaks if kind not in crossed]


def report(splitting: Splitting, examples: Sequence[Example], token_ranges: TokenRanges | None) -> None:
    """Log how raw text will be split and, if the data has character spans, the share of them that this can reach."""
    unit = f"matches of {splitting.pattern!r}" if splitting.pattern else splitting.unit.removesuffix("-1")
    said = f"raw text is split into {unit}" + (f", cut at {' and '.join(splitting.cuts)}" if splitting.cuts else "")
    said += f", by a lexicon of {len(splitting.lexicon):,} words" if splitting.lexicon else ""
    said += f", with breaks at {', '.join(splitting.breaks)}" if splitting.breaks else ", with no breaks"
    if kept := [name for name in HIDING if name not in splitting.cleanings]:
        said += f", and keeps its {', '.join(kept)}"
    if not (texts := _texts(examples)):
        logger.info(said)
        return
    share = _reach(splitting, texts, token_ranges)
    said += f": this reaches {share:.1%} of the training spans"
    if share >= ENOUGH_REACH:
        logger.info(said)
    elif splitting.unit == "characters":
        logger.warning(f"{said}. The rest cannot be found: check their offsets, or give fewer {argument('breaks')}")
    else:
        finer = "tokens or characters" if token_ranges else "characters, for a new model,"
        logger.warning(f"{said}. The rest cannot be found, which {finer} as the {argument('text_unit')} may mend")


def _coarsest_unit(texts: Sequence[_Text], cleanings: Sequence[str], token_ranges: TokenRanges | None) -> str:
    def reach(unit: str) -> float:
        return _reach(Splitting(unit, breaks=(), cleanings=cleanings), texts, token_ranges)

    by_words = reach("words")
    if by_words >= 1 - _WORTH_PIECES:
        return "words"
    by_pieces = reach("pieces")
    if by_words >= max(ENOUGH_REACH, by_pieces - _WORTH_PIECES):
        return "words"
    if by_pieces >= ENOUGH_REACH:
        return "pieces"
    return "tokens" if token_ranges and reach("tokens") >= ENOUGH_REACH else "characters"


def _reach(splitting: Splitting, texts: Sequence[_Text], token_ranges: TokenRanges | None) -> float:
    """Return the share of the texts' spans that are whole units of one passage."""
    splitting, reached, spans = replace(splitting, marks_places=False), 0, 0
    for text in (text for text in texts if text.spans):
        split = splitting.split(text.text, token_ranges)
        reached += len(reachable(text.spans, split.ranges, split.passages))
        spans += len(text.spans)
    return reached / spans if spans else 1.0


def _like_the_words(examples: Sequence[Example]) -> Splitting:
    """Return the splitting that best reproduces words that came split, judging by where they were cut and where not."""
    spellings: Counter[str] = Counter()
    joints: Counter[tuple[str, str, str]] = Counter()  # three words in a row, whose middle one has a mark at an end
    for example in examples:
        spellings.update(example.words)
        padded = ["", *example.words, ""]
        triples = zip(padded, padded[1:], padded[2:], strict=False)
        joints.update(words for words in triples if not (words[1][:1].isalnum() and words[1][-1:].isalnum()))
    single = sum(count for word, count in spellings.items() if len(units.find_units(word, "characters")) == 1)
    if single >= _CHARACTER_SHARE * spellings.total():
        return Splitting("code-points" if any(map(_LONE_MARK.fullmatch, spellings)) else "characters")
    lexicon = lexicon_words(spellings)
    lone_marks = sum(
        count for (a, mark, b), count in joints.items() if mark in ("-", "'") and a.isalpha() and b.isalpha()
    )
    in_pieces = sum(count for word, count in spellings.items() if _has_inner_mark(word))
    if lone_marks >= max(_MIN_CUTS, 10 * in_pieces):
        by_rule = Splitting("pieces", lexicon=lexicon)
    else:
        cuts = [name for name in ("hyphens", "elisions", "suffixes", "signs") if _is_cut(name, spellings, joints)]
        by_rule = Splitting(cuts=cuts, lexicon=lexicon)
    splitting = _at_spaces_if_better(by_rule, spellings)
    return replace(splitting, breaks=("paragraphs", "lines")) if _are_records(examples) else splitting


def _at_spaces_if_better(by_rule: Splitting, spellings: Counter[str]) -> Splitting:
    """Split at spaces, and at the marks that stand alone, if the rule cuts what the words keep, as in "Main St.,"."""
    marked = {word: count for word, count in spellings.items() if not word.isalpha()}
    alone: Counter[str] = Counter()
    attached: Counter[str] = Counter()
    for word, count in marked.items():
        for part in {*_LOOSE_PART.findall(word)}:
            kind = units.CLITIC if len(part) > 1 else part
            (alone if part == word else attached)[kind] += count
    loose = {kind for kind, count in alone.items() if count >= max(_MIN_CUTS, 10 * attached[kind])}
    patterns = [units.CLITIC] if units.CLITIC in loose else []
    if marks := regex.escape("".join(sorted(loose - {units.CLITIC}))):
        patterns.append(_OUTSIDE_NUMBERS.format(f"[{marks}]"))
    at_spaces = Splitting("pattern", "|".join(patterns) or r"\S+")

    def words_cut(splitting: Splitting) -> int:
        return sum(count for word, count in marked.items() if len(splitting.find_units(word)) > 1)

    # In raw text, a lone mark or a word of the lexicon may touch its neighbour, from which only the rule would part it.
    errors = words_cut(at_spaces) + sum(count for kind, count in alone.items() if kind not in loose)
    errors += sum(spellings[word] for word in by_rule.lexicon)
    if {"elisions", "suffixes"} & {*by_rule.cuts}:  # so may l' and 'da
        errors += sum(count for word, count in marked.items() if word != word.strip("'\u2019"))
    is_better = words_cut(by_rule) >= max(_MIN_CUTS, _MISCUT_SHARE * spellings.total(), 2 * errors)
    return at_spaces if is_better else by_rule


def _are_records(examples: Sequence[Example]) -> bool:
    """Tell whether sentence breaks would cut rows that seldom end in one (addresses), or most rows (citations)."""
    cut = ended = 0
    for example in examples:
        if len(example.words) > DOCUMENT_WORDS:  # it is trained on as its sentences
            return False
        row = " ".join(example.words)
        starts = list(sentence_starts(f"{row} A"))
        cut += any(start <= len(row) for start in starts)
        ended += len(row) + 1 in starts
    return cut >= _MIN_CUTS and (ended < 0.1 * len(examples) or cut > 0.75 * len(examples))


def _is_cut(name: str, spellings: Counter[str], joints: Counter[tuple[str, str, str]]) -> bool:
    """Tell whether the words were more often cut than not at this kind of place."""
    kept = sum(count for word, count in spellings.items() if not word.isalnum() and units.cut_positions(word, [name]))
    made = 0
    for (previous, word, after), count in joints.items():
        before = "" if name == "signs" else previous  # a sign opens its word
        positions = units.cut_positions(before + word + after, [name])
        # A lone apostrophe is usually a quotation mark, and an English clitic comes off with no further rule.
        if word not in ("'", "\u2019") and not _ENGLISH_CLITIC.fullmatch(word):
            made += count * any(edge in positions for edge in (len(before), len(before + word)))
    return made >= max(_MIN_CUTS, kept + 1)


def _has_inner_mark(word: str) -> bool:
    return bool(regex.search(r"\w\p{P}|\p{P}\w", word))
