import io
import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.pages import Site

LARGE = {"name": "large", "tool": "refund", "when": "args.note == 'größer'", "then": "approve", "reason": "The rule"}
FEW = {"name": "few", "then": "limit", "max": 20, "per": 3600, "reason": "The rule"}


@pytest.fixture
def gate(db, monkeypatch, tmp_path):
    Site()
    monkeypatch.setattr("afterlog.management.base.migrate", lambda: None)

    def run(action, content=None, *options):
        printed, file = io.StringIO(), tmp_path / "gates.json"
        if content is not None:
            file.write_bytes(content if isinstance(content, bytes) else json.dumps({"gates": content}).encode())
        call_command("gate", action, *([] if content is None else [str(file)]), *options, stdout=printed)
        return printed.getvalue().strip()

    return run


def test_the_gates_become_those_of_the_file_and_an_export_applies_as_it_is(gate):
    assert gate("apply", [LARGE, FEW]) == "Added large.\nAdded few."
    exported = gate("export")
    assert gate("apply", [FEW | {"max": 5}], "--dry-run") == "Would have changed few.\nWould have removed large."
    assert gate("apply", exported.encode()) == "The gates are as the file has them."
    gate("apply", [FEW | {"max": 5}])
    assert [(one["name"], one["max"]) for one in json.loads(gate("export"))["gates"]] == [("few", 5)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same_file(gate, encoding):
    gate("apply", [LARGE])
    saved = json.dumps({"gates": [LARGE]}, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert gate("apply", saved) == "The gates are as the file has them."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot be read as JSON"),
        (b"[]", "must hold"),
        (b'{"gates": [], "gates": []}', "has `gates` twice"),
        ([FEW, FEW], "two gates named few"),
        ([FEW, LARGE | {"when": "args.a >"}], "Gate 2 of .* does not parse at line 1, column 9"),
        ([FEW] * 201, "may have 200"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_names_its_fault_and_changes_nothing(gate, content, cause):
    gate("apply", [LARGE])
    before = gate("export")
    with pytest.raises(CommandError, match=cause):
        gate("apply", content)
    assert gate("export") == before
