import pytest

from hf_neurocrf import read_corpus


@pytest.fixture
def read(tmp_path):
    def read(content, *args, name="data.txt", **kwargs):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_corpus(tmp_path / name, *args, **kwargs)

    return read
