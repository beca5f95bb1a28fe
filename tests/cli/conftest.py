import subprocess
import sys

import pytest

from hf_neurocrf.cli import main
from tests.tiny import WITH_POS, write_conll


@pytest.fixture
def run(capsys):
    def run(*args, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, args)))
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return out if status == 0 else err

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_conll(tmp_path_factory.mktemp("data") / "train.txt", WITH_POS * 10)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, data):
    """A model trained in a process of its own, and what that process printed."""
    folder = tmp_path_factory.mktemp("model")
    args = ["train", "--train", data, "--output", folder, "--pos-column", "2", "--head", "full-rank", "--json"]
    args += ["--validation", data]  # so that it learns all five sentences
    return folder, subprocess.run(
        [sys.executable, "-m", "hf_neurocrf", *args], capture_output=True, text=True, check=True
    )
