"""The usual names of a file's columns."""

Tiers = tuple[tuple[str, ...], ...]  # groups of column names; a name in an earlier group is preferred

# `data` is doccano's name for the text, though elsewhere it seldom holds one. `document` and `sentence` come last,
# since beside another of these they hold a name or a number.
TEXT_NAMES: Tiers = (
    ("text",),
    ("content", "body"),
    ("full_text", "source_text", "raw_text", "utterance"),
    ("data",),
    ("document", "sentence"),
)
