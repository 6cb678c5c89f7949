import errno
import itertools
import os
import signal
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from keras_gibbs_core import files


def failing(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.fixture(params=["usual", "no hard links", "no locks"])
def any_file_system(request, monkeypatch):
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    if request.param == "no locks":
        monkeypatch.setattr("fcntl.flock", failing(errno.ENOSYS))


def listing(folder):
    """Every path under a folder, hidden ones too, with the text of the files."""
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def write(path, content, meanwhile=lambda: None, overwrite=False):
    """Write text as a file, or a dict as a folder. `meanwhile` runs before the final step."""
    with files.atomic(path, overwrite=overwrite) as temporary:
        if isinstance(content, str):
            temporary.write_text(content)
        else:
            for name, text in content.items():
                (temporary / name).parent.mkdir(parents=True, exist_ok=True)
                (temporary / name).write_text(text)
        meanwhile()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def is_killed(job):
    """Run a job in a child process."""
    if not (child := os.fork()):
        try:
            job()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def hold_and_die(folder):
    with files.work_folder(folder, "index.json"):
        files.write_text(folder / "index.json", "{}")
        write(folder / "runs" / "a.json", "half", die)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_half_way():
        with files.atomic(tmp_path / "a.txt", overwrite=True) as temporary:
            temporary.write_text("ne")
            raise OSError("disk full")

    files.write_text(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match="disk full"):
        fail_half_way()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_failed_write_names_its_path_and_keeps_its_error_number(tmp_path):
    with (
        pytest.raises(OSError, match="No space.*/a.txt'$") as caught,
        files.atomic(tmp_path / "a.txt"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.errno == errno.ENOSPC
    assert ".partial" not in str(caught.value)


@pytest.mark.parametrize("content", ["ours", {"a": "ours"}])
@pytest.mark.parametrize("theirs", ["out", "out/a", "out/b"])
def test_what_appears_at_the_path_meanwhile_survives(tmp_path, any_file_system, content, theirs):
    def appear():
        (tmp_path / theirs).parent.mkdir(exist_ok=True)
        (tmp_path / theirs).write_text("theirs")

    with pytest.raises(FileExistsError, match="out exists already"):
        write(tmp_path / "out", content, appear)
    assert listing(tmp_path) == {"out": None, theirs: "theirs"}


@pytest.mark.parametrize("theirs", ["b", "sub/b"])
def test_overwriting_spares_a_file_that_came_after_the_start(tmp_path, theirs):
    write(tmp_path, {"sub/a": "old"})
    with pytest.raises(FileExistsError):
        write(tmp_path, {"sub/a": "new"}, lambda: (tmp_path / theirs).write_text("theirs"), True)
    assert listing(tmp_path) == {"sub": None, "sub/a": "old", theirs: "theirs"}


def test_a_file_that_appears_between_two_moves_survives_alone(tmp_path, monkeypatch):
    link = os.link

    def link_beside_a_rival(source, path):
        if path.name == "b":
            path.write_text("theirs")
        link(source, path)

    monkeypatch.setattr(os, "link", link_beside_a_rival)
    with pytest.raises(FileExistsError, match="exists already"):
        write(tmp_path, {"a": "ours", "b": "ours"})
    assert listing(tmp_path) == {"b": "theirs"}


@pytest.mark.parametrize("kind", ["file", "new folder", "empty folder"])
def test_of_racing_writers_exactly_one_succeeds(tmp_path, any_file_system, kind):
    def race(path, name, start):
        start.wait()
        try:
            write(path, name if kind == "file" else {name: name})
        except FileExistsError:
            return None
        return name

    with ThreadPoolExecutor(3) as pool:
        for attempt in range(20):
            path = tmp_path / str(attempt) / "out"
            (path if kind == "empty folder" else path.parent).mkdir(parents=True)
            start = threading.Barrier(3)
            (winner,) = filter(None, pool.map(race, [path] * 3, "abc", [start] * 3))
            written = "out" if kind == "file" else f"out/{winner}"
            assert listing(path.parent) == {"out": None, written: winner}


def test_a_folder_that_exists_is_filled_and_not_swapped(tmp_path, any_file_system, monkeypatch):
    folder = tmp_path / "private"
    folder.mkdir(0o700)
    monkeypatch.chdir(folder)
    beside = []  # a mount point's parent is another file system, and may be read-only
    write(".", {"a": "1", "sub/b": "2"}, lambda: beside.extend(tmp_path.iterdir()))
    assert beside == [folder]
    assert listing(Path()) == {"a": "1", "sub": None, "sub/b": "2"}
    write(".", {"c": "3"}, overwrite=True)
    assert listing(Path()) == {"c": "3"}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_file_never_takes_the_place_of_a_folder(tmp_path):
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(IsADirectoryError):
        files.write_text(tmp_path, "text", overwrite=True)
    assert listing(tmp_path) == {"mine": "mine"}


def test_a_private_file_with_a_long_name_stays_private(tmp_path):
    path = tmp_path / ("n" * 250)
    path.touch(0o600)
    files.write_text(path, "new", overwrite=True)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_the_next_write_clears_a_killed_one_and_spares_a_live_one(tmp_path, any_file_system):
    def kill_one_and_write_another():
        assert is_killed(lambda: write(tmp_path / "killed", "half", die))
        assert "half" in listing(tmp_path).values()
        write(tmp_path / "next", "next")

    (tmp_path / ".partial-notes").write_text("mine")
    write(tmp_path / "live", "live", kill_one_and_write_another)
    assert listing(tmp_path) == {"live": "live", "next": "next", ".partial-notes": "mine"}


def test_a_kill_at_any_step_of_overwriting_leaves_the_old_folder_or_the_new(tmp_path):
    old, new = {"a": "old", "b": "old"}, {"b": "new", "c": "new"}

    def write_until(step):
        calls = itertools.count()

        def counted(call):
            return lambda *args, **kwargs: die() if next(calls) == step else call(*args, **kwargs)

        def count_from_here():
            for name in ("rename", "link", "unlink"):
                setattr(os, name, counted(getattr(os, name)))

        write(tmp_path, new, count_from_here, overwrite=True)

    outcomes = []
    for step in itertools.count():
        write(tmp_path, old, overwrite=True)
        if not is_killed(lambda: write_until(step)):  # noqa: B023
            break
        files.entries(tmp_path)
        outcomes.append(listing(tmp_path))
    assert outcomes == [old] * 3 + [new] * (len(outcomes) - 3)
    assert new in outcomes


def test_a_folder_whose_writer_was_killed_still_counts_as_empty(tmp_path, any_file_system):
    assert is_killed(lambda: write(tmp_path, {"a": "half"}, die))
    write(tmp_path, {"b": "whole"})
    assert listing(tmp_path) == {"b": "whole"}


def test_another_machines_work_is_cleared_only_once_it_is_still(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "elsewhere")
        assert is_killed(lambda: write(tmp_path / "theirs", "half", die))
    (tmp_path / ".partial-20240101-notes.txt").write_text("mine")
    files.entries(tmp_path)
    assert {"half", "mine"} <= set(listing(tmp_path).values())
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    files.entries(tmp_path)
    assert listing(tmp_path) == {".partial-20240101-notes.txt": "mine"}


def test_a_link_named_like_a_leftover_is_not_followed(tmp_path):
    write(tmp_path / "mine", {"a": "mine"})
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".partial-00000000-contents").symlink_to(tmp_path / "mine")
    with pytest.raises(FileExistsError, match="in the way"):
        write(tmp_path / "out", {"b": "ours"})
    assert listing(tmp_path / "mine") == {"a": "mine"}


def test_two_commands_cannot_share_a_folder(tmp_path, any_file_system):
    with (
        files.work_folder(tmp_path, "index.json"),
        pytest.raises(FileExistsError, match="Another command"),
    ):
        files.work_folder(tmp_path, "index.json").__enter__()


def test_a_killed_command_does_not_block_its_resume(tmp_path, any_file_system):
    assert is_killed(lambda: hold_and_die(tmp_path))
    with files.work_folder(tmp_path, "index.json"):
        pass
    assert listing(tmp_path) == {"index.json": "{}", "runs": None}


def test_a_lock_that_cannot_be_tested_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", failing(errno.ENOLCK))
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "elsewhere")
        assert is_killed(lambda: hold_and_die(tmp_path))
    with pytest.raises(FileExistsError, match=f"If none is running, remove {tmp_path}/.lock"):
        files.work_folder(tmp_path, "index.json").__enter__()


def test_a_new_disk_counts_as_empty(tmp_path, monkeypatch):
    (tmp_path / "lost+found").mkdir()
    with pytest.raises(FileExistsError):
        files.refuse_existing(tmp_path)
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path)
    with files.atomic(tmp_path) as folder:
        folder.mkdir()
        (folder / "new").touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lost+found", "new"]
