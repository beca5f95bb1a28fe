"""An output appears whole, replaces nothing, and has its folder's rights."""

import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from hf_neurocrf import NeuroCRFError
from hf_neurocrf.corpus.predictions import write_predictions
from hf_neurocrf.files.streams import check_new_file, whole_file
from hf_neurocrf.hub.saving import staged
from tests.tiny import SENTENCES


@pytest.fixture(params=["hard links", "no hard links", "Windows"])
def _file_system(request, monkeypatch):
    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    def rename_to_new_name(path, target, rename=Path.rename):
        if target.exists():
            raise FileExistsError
        return rename(path, target)

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", no_link)
    elif request.param == "Windows":
        monkeypatch.setattr(Path, "rename", rename_to_new_name)


def write(path, is_folder, text):
    if is_folder:
        path.mkdir(exist_ok=True)
    (path / "file" if is_folder else path).write_text(text)


def read(path):
    return (path / "file" if path.is_dir() else path).read_text()


@pytest.mark.usefixtures("_file_system")
@pytest.mark.parametrize("is_folder", [False, True])
def test_a_draft_takes_a_free_name(tmp_path, is_folder):
    with whole_file(tmp_path / "out") as draft:
        write(draft, is_folder, "ours")
    assert [(path.name, read(path)) for path in tmp_path.iterdir()] == [("out", "ours")]


@pytest.mark.usefixtures("_file_system")
@pytest.mark.parametrize(
    ("ours_is_folder", "theirs_is_folder", "was_there"),
    [(False, False, False), (False, True, False), (True, False, False), (True, True, False), (True, True, True)],
)
def test_what_appears_meanwhile_is_kept_and_so_is_the_draft(tmp_path, ours_is_folder, theirs_is_folder, was_there):
    path = tmp_path / "out"
    if was_there:
        path.mkdir()

    def race():
        with whole_file(path) as draft:
            write(draft, ours_is_folder, "ours")
            write(path, theirs_is_folder, "theirs")

    with pytest.raises(NeuroCRFError, match="is not replaced") as raised:
        race()
    assert (read(path), read(Path(str(raised.value).partition("results are in ")[2]))) == ("theirs", "ours")
    assert not list(tmp_path.rglob(".writing-*"))


def test_predictions_outlive_a_file_that_appeared_during_the_run(tmp_path):
    (tmp_path / "out.conll").write_text("theirs")
    with pytest.raises(NeuroCRFError, match="the results are in"):
        write_predictions(tmp_path / "out.conll", SENTENCES[1:2], [["O"]])
    assert sorted(map(read, tmp_path.iterdir())) == ["Paris B-LOC O\n\n", "theirs"]


def test_a_link_to_nothing_is_a_name_that_is_taken(tmp_path):
    (tmp_path / "out").symlink_to("nothing")
    with pytest.raises(NeuroCRFError, match="already exists"):
        check_new_file(tmp_path / "out")


@pytest.mark.usefixtures("_file_system")
def test_an_empty_folder_is_filled_and_keeps_its_rights(tmp_path):
    (path := tmp_path / "out").mkdir(0o700)
    before = path.stat()
    with whole_file(path) as draft:
        write(draft, True, "ours")
    assert ([file.name for file in path.iterdir()], read(path)) == (["file"], "ours")
    assert (path.stat().st_ino, path.stat().st_mode) == (before.st_ino, before.st_mode)


def test_no_draft_is_made_with_the_mode_that_stops_windows_from_passing_rights_on(tmp_path, monkeypatch):
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: modes.append(mode) or mkdir(path, mode))
    with whole_file(tmp_path / "out") as draft, staged(tmp_path / "model"):
        draft.touch()
    assert len(modes) >= 3
    assert stat.S_IRWXU not in modes


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", -signal.SIGTERM)])
def test_a_signal_that_comes_during_a_finaliser_still_stops_the_command(name, status):
    code = f"""
import signal, time, weakref
from hf_neurocrf.cli import app, main
signal.signal(signal.SIGINT, signal.default_int_handler)  # the tests may run in the background
@app.command()
def work():
    weakref.finalize(set(), signal.raise_signal, signal.{name})
    for _ in range(1000):
        time.sleep(0.01)
main(["work"])
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (status, "")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_a_saves_draft_though_another_follows(tmp_path, name):
    code = f"""
import pathlib, signal
from hf_neurocrf.cli import app, main
from hf_neurocrf.hub.saving import staged
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
@app.command()
def save():
    with staged(pathlib.Path("model")) as draft:
        try:
            signal.raise_signal(signal.{name})
        finally:
            signal.raise_signal(signal.SIGTERM)
            print("cleaned", flush=True)
main(["save"])
"""
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (-signal.Signals[name], "cleaned\n", "")
    assert list((tmp_path / "model").iterdir()) == []
