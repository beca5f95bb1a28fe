"""The records that carry labelled data: the `Sentence` that users give, and the `Example` and `Passage` behind it."""
