import signal
from contextlib import suppress

import pytest

from afterlog_client import Afterlog, Refused, Rejected, boundaries
from afterlog_client.files import Files
from tests.support.trees import snapshot
from tests.support.waiting import wait_for

BINARY = bytes(range(256))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "dos.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ntwo")
    (root / "latin.txt").write_bytes(b"caf\xe9 one\n")
    (root / "logo.bin").write_bytes(BINARY)
    (root / "empty").touch()
    (root / "run.sh").write_text("echo one\n")
    (root / "run.sh").chmod(0o751)
    (root / "logo.bin").chmod(0o400)
    return root


@pytest.fixture
def files(log, root):
    return Files(log, root)


def test_an_undo_of_every_kind_of_change_restores_every_byte_and_mode(log, ledger, files, root, serve):
    before = snapshot(root)
    with log.run("r"):
        files.edit("dos.txt", "two", "zwei", every=True)
        files.edit("latin.txt", "one", "uno")
        files.edit(root / "run.sh", "one", "two")
        files.write("./new/deep/data.bin", BINARY[::-1])
        files.write("empty", "full\r\n")
        files.move("run.sh", "bin/run")
        files.delete("logo.bin")
    after = snapshot(root)
    assert after["bin/run"] == (b"echo two\n", 0o751)
    assert {name: content for name, (content, _) in after.items() if content is not None} == {
        "dos.txt": b"\xef\xbb\xbfone\r\nzwei\r\nzwei",
        "latin.txt": b"caf\xe9 uno\n",
        "new/deep/data.bin": BINARY[::-1],
        "empty": b"full\r\n",
        "bin/run": b"echo two\n",
    }
    assert [step["resource"] for step in ledger.steps()][2:4] == ["run.sh", "new/deep/data.bin"]

    serve(log)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert snapshot(root) == before


def test_a_replayed_edit_is_not_made_again_and_keeps_its_first_before_image(log, ledger, files, root):
    with suppress(KeyError), log.run("r") as run:
        run.plan([files.edit.step("run.sh", "one", "two"), files.write.step("logo.bin", BINARY * 2)])
        first = files.edit("run.sh", "one", "two")
        raise KeyError
    ledger.approve("resume")
    with log.run("r") as run:
        assert files.edit("run.sh", "one", "two") == first
        files.write("logo.bin", BINARY * 2)
    edit, write = ledger.steps()
    assert (run.status, edit["flags"], write["flags"]) == ("completed", [], [])
    assert edit["undo"]["args"]["before"] == "echo one\n"
    assert "before_base64" in write["undo"]["args"]


@pytest.mark.parametrize(
    ("tool", "args", "complaint"),
    [
        ("edit", ("dos.txt", "one\ntwo", "x"), "line endings"),
        ("edit", ("dos.txt", "two", "x"), "more than once"),
        ("edit", ("absent", "a", "b"), "no file absent"),
        ("move", ("dos.txt", "run.sh"), "run.sh exists"),
        ("delete", ("link",), "symbolic link"),
        ("write", ("folder", "x"), "not a regular file"),
        ("write", ("../outside", "x"), "not inside"),
        ("write", ("up/outside", "x"), "not inside"),
    ],
)
def test_a_call_that_cannot_be_made_says_why_and_changes_nothing(log, files, root, tool, args, complaint):
    (root / "link").symlink_to("run.sh")
    (root / "up").symlink_to("..")
    (root / "folder").mkdir()
    before = snapshot(root)
    with log.run("r") as run, pytest.raises(Refused, match=complaint):
        getattr(files, tool)(*args)
    assert (run.status, snapshot(root)) == ("completed", before)
    assert not (root.parent / "outside").exists()


def test_a_file_that_changes_between_the_intent_and_the_effect_is_left_alone(log, ledger, files, root, request):
    def meddle(boundary, call):
        if boundary == "before_effect":
            (root / "run.sh").write_text("echo mine\n")

    request.addfinalizer(boundaries.watch(meddle))
    with log.run("r"), pytest.raises(Refused, match="changed while"):
        files.write("run.sh", "echo theirs\n")
    assert (ledger.states(), (root / "run.sh").read_text()) == (["failed"], "echo mine\n")


def test_a_file_too_large_for_the_ledger_to_keep_is_not_deleted(log, files, root):
    (root / "large").write_bytes(b"x" * 17 * 2**20)
    with log.run("r"), pytest.raises((Refused, Rejected), match=r"MiB|bytes"):
        files.delete("large")
    assert (root / "large").exists()


def test_a_before_image_of_several_megabytes_comes_back_whole(log, ledger, files, root, serve):
    (root / "large").write_bytes(BINARY * 2**13)
    with log.run("r"):
        files.delete("large")
    serve(log)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert (root / "large").read_bytes() == BINARY * 2**13


@pytest.mark.extended
@pytest.mark.parametrize(
    ("boundary", "since", "state"),
    [("before_effect", "", "failed"), ("after_effect", "", "committed"), ("after_effect", "# mine\n", "orphaned")],
)
def test_the_probe_tells_from_the_content_what_a_killed_call_did(
    spawn, log, ledger, files, root, serve, boundary, since, state
):
    source = """
        import os, signal, sys
        from afterlog_client import Afterlog, boundaries
        from afterlog_client.files import Files

        log = Afterlog("tester")
        boundaries.watch(lambda boundary, call: boundary == sys.argv[1] and os.kill(os.getpid(), signal.SIGKILL))
        with log.run("r", lease=1):
            Files(log, "root").edit("run.sh", "one", "two")
    """
    assert spawn(source, boundary).wait() == -signal.SIGKILL
    with (root / "run.sh").open("a") as script:
        script.write(since)
    serve(log)
    wait_for(lambda: any(action["status"] == "succeeded" for action in ledger.actions()) and ledger.states() == [state])


@pytest.mark.parametrize(("redact", "folder", "complaint"), [(["before"], ".", "redacted"), ([], "..", "serves")])
def test_an_undo_that_would_restore_the_wrong_thing_is_refused(
    agent_env, ledger, root, serve, redact, folder, complaint
):
    url, key, spool = agent_env.values()
    log = Afterlog("tester", url=url, key=key, spool=spool, redact=redact)
    with log.run("r"):
        Files(log, root).write("run.sh", "echo two\n")
    executor = Afterlog("tester", url=url, key=key, spool=spool)
    Files(executor, root / folder)
    serve(executor)
    ledger.approve("compensate")
    ledger.reaches("interrupted")
    assert complaint in ledger.actions()[0]["last_error"]
    assert (ledger.states(), (root / "run.sh").read_text()) == (["committed"], "echo two\n")
