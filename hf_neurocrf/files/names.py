"""The usual names of a file's columns."""

Tiers = tuple[tuple[str, ...], ...]  # groups of column names; a name in an earlier group is preferred

# `data` is doccano's name for the text. It comes last, since in other files it seldom holds the text.
TEXT_NAMES: Tiers = (("text",), ("content", "body", "document", "sentence"), ("data",))
