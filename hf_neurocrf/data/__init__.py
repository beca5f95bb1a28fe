"""The records that carry labelled data through training: `Example`, `Passage` and a teacher's `Lesson`."""
