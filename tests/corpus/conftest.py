import pytest

from hf_neurocrf import NeuroCRFError, read_corpus
from tests.corpus.advice import broken_advice


@pytest.fixture
def read(tmp_path):
    """Write a file and read it. Whatever test meets an error, each option that the error names must mend it."""

    def read(content, *args, name="data.txt", **kwargs):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            return read_corpus(path, *args, **kwargs)
        except NeuroCRFError as error:
            if broken := broken_advice(path, str(error), *args, **kwargs):
                pytest.fail(f"no value of {broken} mends this: {error}")
            raise

    return read
