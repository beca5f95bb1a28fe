"""The records that carry labelled data: users' `Sentence`, and `Example`, `Passage` and a teacher's `Lesson`."""
