import gzip
import io
import json
import os
import pty
import subprocess
import sys
import termios
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.core.management import call_command
from django.utils.text import slugify

from ingest import importing
from ledger import rollup
from ledger.core.counting import Figure
from ledger.jsonio.files import zstd
from ledger.models import Event, Project, Run, Step
from ledger.reads import serializers
from ledger.reads.figures import overview
from ledger.reads.finding import run_order, search
from tests.support.chats import ASKED, answers, calls
from tests.support.logs import TRANSCRIPT, lines, states, steps
from tests.support.stored import payloads

CHAT = [
    ASKED,
    calls(("c1", "get_order", {"order": 7}), ("c2", "refund", {"order": 7})),
    answers("c2", "Error: the card has expired"),
    answers("c1", '{"cents": 1200}'),
    calls(("c1", "send_voucher")),
    answers("c1", "sent"),
]


@pytest.mark.extended
def test_the_sample_logs_import_with_the_expected_counts(run_import, shared_logs):
    expected = json.loads((shared_logs / "expected.json").read_text())
    for number, (name, counts) in enumerate(expected.items()):
        project = f"sample-{number}"
        outcome = run_import(shared_logs / name, project=project)
        found = serializers.steps(list(Step.objects.filter(run__project__slug=project)))
        strays = sum("no_intent" in step["flags"] for step in found)
        contents = [json.loads(text)["content"] for text in payloads(run__project__slug=project)]
        counted = {
            "calls": len(found) - strays,
            "without_result": sum(step["state"] == "orphaned" for step in found),
            "errors": sum(step["state"] == "failed" for step in found),
            "results_without_call": strays,
            "parallel_batches": len({step["batch"] for step in found if step.get("batch")}),
            "output_tokens": sum(content.get("usage", {}).get("output_tokens", 0) for content in contents),
        }
        stored = Event.objects.count()

        assert not outcome.failed, outcome.errors
        assert {field: counted[field] for field in counts} == counts, name
        assert run_import(shared_logs / name, project=project) == outcome
        assert Event.objects.count() == stored


def test_the_logs_that_were_once_misread_import_with_the_right_states(run_import, shared_logs):
    folder = shared_logs.parent / "faults" / "inputs"
    expected = json.loads((folder / "expected.json").read_text())
    # The push failed, the refund and the call that stopped a script happened, and the deploy is unknown.
    expected.setdefault("codex_code_mode.jsonl", {"failed": 1, "committed": 2, "orphaned": 1})
    assert {path.name for path in folder.iterdir()} == {*expected, "expected.json"}

    assert {name: states_of_import(run_import, folder / name) for name in expected} == expected


def states_of_import(run_import, path):
    project = slugify(path.name.replace("_", "-"))
    outcome = run_import(path, project=project)
    assert (outcome.failed, outcome.unread_calls) == (False, 0), outcome.errors
    assert run_import(path, project=project) == outcome
    return Counter(Step.objects.filter(run__project__slug=project).values_list("state", flat=True))


def test_a_chat_becomes_a_described_run_of_steps(run_import):
    [run] = run_import({"messages": CHAT, "model": "helpdesk", "id": 12}).runs

    assert (run["title"], run["agent"], run["status"]) == ("Please refund order 7.", "helpdesk", "idle")
    assert json.loads(Run.objects.get(name=run["run"]).labels) == {"id": "12", "source": "openai-chat"}
    assert states(run) == {"c1": "committed", "c2": "failed", "c1-2": "committed"}
    read, refund, voucher = steps(run)
    assert (read["effect"], read["args"], read["result"]) == ("read", {"order": 7}, {"cents": 1200})
    assert (refund["effect"], refund["error"]) == ("write", "Error: the card has expired")
    assert read["batch"] == refund["batch"] != voucher.get("batch")


def test_a_call_with_no_result_is_orphaned_at_once(run_import):
    [run] = run_import(CHAT[:5]).runs

    assert states(run)["c1-2"] == "orphaned"
    assert (run["status"], run["needs_attention"]) == ("interrupted", True)


def test_a_log_imported_as_it_grows_ends_as_one_run_with_nothing_twice(run_import):
    for length in range(2, len(CHAT) + 1):
        [run] = run_import(CHAT[:length]).runs
        assert run["counts"]["running"] == 0

    assert states(run) == {"c1": "committed", "c2": "failed", "c1-2": "committed"}
    assert (run["status"], run["needs_attention"]) == ("idle", False)
    assert Event.objects.filter(type__in=["intent", "receipt"]).count() == 6


def test_the_same_log_or_a_shorter_copy_adds_nothing(run_import):
    first = run_import(CHAT)
    stored = Event.objects.count()

    assert run_import(CHAT, CHAT[:3], {"messages": CHAT, "title": "Renamed"}) == first
    assert Event.objects.count() == stored


def test_an_import_that_was_cut_off_goes_on_where_it_stopped(run_import, monkeypatch):
    submits = [importing.append.submit]

    def submit_once(*given, **more):
        return submits.pop()(*given, **more) if submits else sys.exit()

    with monkeypatch.context() as patch:
        patch.setattr(importing, "CHUNK", 3)
        patch.setattr(importing.append, "submit", submit_once)
        with pytest.raises(SystemExit):
            run_import(CHAT)
    assert Step.objects.count() == 2

    [run] = run_import(CHAT).runs

    assert (run["status"], len(steps(run))) == ("idle", 3)


def test_chats_that_open_alike_and_part_ways_are_separate_runs(run_import):
    other = [*CHAT[:4], calls(("c1", "escalate")), answers("c1")]

    first, second = run_import(CHAT, other).runs

    assert [steps(run)[-1]["tool"] for run in (first, second)] == ["send_voucher", "escalate"]
    assert run_import(other, CHAT).runs == [second, first]


def test_a_result_belongs_to_the_latest_call_with_its_id(run_import):
    [run] = run_import([calls(("c", "charge")), calls(("c", "charge")), answers("c"), answers("x", name="mail")]).runs

    assert states(run) == {"c": "orphaned", "c-2": "committed", "x": "committed"}
    assert "no_intent" in steps(run)[-1]["flags"]


def test_calls_without_ids_are_paired_by_tool_and_order(run_import):
    made = calls((None, "a"), (None, "b"), (None, "b"))

    [run] = run_import([made, answers(None, "first b", name="b"), answers(None, "only a"), answers(None, "last")]).runs

    assert {step["step"]: step["result"] for step in steps(run)} == {"a": "only a", "b": "first b", "b-2": "last"}


def test_awkward_content_loses_no_call(run_import, settings):
    settings.AFTERLOG_MAX_VALUE = 5000
    odd = "\x00\ud83d" + "x" * 6000
    unparsable = {"id": "b", "function": {"name": "t", "arguments": '{"cut": '}}
    chat = [
        {"role": "user", "content": odd},
        calls((odd, odd, {"text": odd}), ("c", "t")) | {"usage": {"total_tokens": 40}},
        answers(odd, f"Error {odd}"),
        answers("c", '{"error": {"code": 4}}'),
        {"role": "assistant", "tool_calls": [unparsable]},
        answers("b", odd),
    ]

    outcome = run_import({"messages": chat, "id": odd, "model": odd})

    assert outcome.errors == ""
    assert list(states(outcome.runs[0]).values()) == ["failed", "failed", "committed"]
    assert outcome.runs[0]["usage"]["tokens"] == 40


def test_a_log_cut_off_in_its_last_line_is_imported_up_to_there(run_import):
    outcome = run_import("\n".join(map(json.dumps, CHAT)).encode()[:-9])

    assert outcome.failed
    assert "Line 6 is not JSON" in outcome.errors
    assert states(outcome.runs[0])["c1-2"] == "orphaned"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"", "empty"),
        (json.dumps(CHAT, indent=1).encode()[:90], "is not JSON"),
        (b"\x89PNG\r\n", "It is a PNG image"),
        (b"PK\x03\x04" + bytes(26) + b"\n" + lines(CHAT), "It is a ZIP archive. Unpack it"),
        (gzip.compress(bytes(257) + b"ustar\0" + bytes(249) + lines(CHAT)), "It is a tar archive"),
        (b"\x28\xb5\x2f\xfd damaged", "Cannot read it"),
        ({"name": "package"}, "no known log format"),
        (Path("absent.json"), "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_the_others_are_imported(run_import, bad, cause):
    outcome = run_import(bad, CHAT)

    assert outcome.failed
    assert ".json: " in outcome.errors
    assert cause in outcome.errors
    assert len(outcome.runs) == 1


def test_a_folder_is_searched_and_what_is_no_log_is_skipped(run_import, tmp_path):
    (tmp_path / "may").mkdir()
    assert run_import(tmp_path).failed
    (tmp_path / "may/chat.json.gz").write_bytes(gzip.compress(json.dumps(CHAT).encode()))
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "hello.json").write_text(json.dumps([ASKED]))

    outcome = run_import(tmp_path)

    assert (outcome.failed, len(outcome.runs), outcome.errors.count("skipped")) == (False, 1, 2)


def test_an_unknown_format_lists_the_known_ones(run_import):
    lookalike = {"type": "user", "sessionId": "s", "message": {"parts": []}}
    for content in ({"name": "package"}, lookalike, b"tool,result\nrefund,ok\n"):
        errors = run_import(content).errors
        assert all(name in errors for name in ("claude-code", "codex", "anthropic-chat", "otlp", "afterlog-events"))


@pytest.mark.extended
def test_gzip_is_read_from_a_pipe_with_progress_on_a_terminal(installation):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with installation.spawn("import", "--project", "logs", "-", stdin=subprocess.PIPE, stderr=terminal) as process:
        process.stdin.buffer.write(gzip.compress(lines(TRANSCRIPT)))
        output, _ = process.communicate(timeout=120)
    os.write(terminal, b".")  # So that there is something to read in any case.
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)

    assert "2 committed, 1 failed" in output
    assert b"B/s" in shown


def test_zstandard_is_found_in_a_folder(run_import, tmp_path):
    (tmp_path / "old.jsonl.zst").write_bytes(zstd.compress(lines(CHAT[:3])) + zstd.compress(lines(CHAT[3:])))

    [run] = run_import(tmp_path).runs

    assert states(run) == {"c1": "committed", "c2": "failed", "c1-2": "committed"}


def test_every_import_says_how_many_calls_it_could_not_read(run_import, tmp_path):
    nameless = {"role": "assistant", "tool_calls": [{"id": "x"}, {"id": "y"}]}
    (whole := tmp_path / "whole.json").write_bytes(lines(CHAT))
    call_command("import", "--project", "logs", str(whole), stdout=(said := io.StringIO()))

    outcome = run_import(lines([*CHAT, nameless]) + b"{torn")

    assert said.getvalue().endswith("\n0 calls could not be read.\n")
    assert (outcome.unread_calls, outcome.other_problems, outcome.failed) == (2, 1, True)


def test_runs_are_listed_filtered_and_counted_by_their_logs_own_time(run_import):
    def on(day):
        return [message | {"timestamp": f"2025-03-{day:02}T09:00:00Z"} for message in CHAT]

    untimed, tenth, first, twentieth = (run["run"] for run in run_import(CHAT, on(10), on(1), on(20)).runs)
    project, march = Project.objects.get(slug="logs"), datetime(2025, 3, 1, tzinfo=UTC).timestamp()
    rollup.count(project)

    def listed(order=run_order.Order(), **period):  # noqa: B008
        found = search.select(project, search.Terms(**period)).runs
        return [run.name for run in run_order.page(project, found, order, 10)]

    last = Run.objects.get(name=twentieth)
    period = search.Terms(since=march, until=march + 15 * 86400)
    assert listed() == [untimed, twentieth, tenth, first]
    assert listed(run_order.Order(last_id=last.pk, last_value=str(last.started_at))) == [tenth, first]
    assert listed(since=period.since, until=period.until) == [tenth, first]
    chart = search.starts(project, period, search.select(project, period).runs)
    assert sum(chart.counts) == 2
    assert overview.series(project, chart.axis, [Figure.RUNS])[Figure.RUNS] == chart.counts
