import io
import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from ledger.audit.rebuild import rebuild


@pytest.fixture
def run_import(db, tmp_path):
    """Imports paths, or anything else as a file's content. Afterwards the events must still add up to the state."""

    def run(*inputs, project="logs"):
        paths = [item if isinstance(item, Path) else written(item) for item in inputs]
        output, errors, failed = io.StringIO(), io.StringIO(), True
        with suppress(CommandError):
            call_command("import", "--project", project, "--json", *map(str, paths), stdout=output, stderr=errors)
            failed = False
        return SimpleNamespace(**json.loads(output.getvalue()), errors=errors.getvalue(), failed=failed)

    def written(content):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    yield run
    assert rebuild(check=True) == []
