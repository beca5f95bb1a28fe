import pytest

from tests.cli.records.samples import MODEL, opened


@pytest.fixture
def tag(run, tmp_path, monkeypatch):
    """Write a file and tag it, in chunks of two records."""
    monkeypatch.setattr("hf_neurocrf.inference.taggers.open_tagger", opened)
    monkeypatch.setattr("hf_neurocrf.runtime.groups._ITEMS_PER_GROUP", 2)
    monkeypatch.chdir(tmp_path)

    def tag(name, content, options="", status=0):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("tag", MODEL, name, *options.split(), status=status)

    return tag
