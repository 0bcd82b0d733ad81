import subprocess
import sys

FIRST_REQUEST = """
import sys
from wsgiref.util import setup_testing_defaults
from afterlog.wsgi import application

setup_testing_defaults(environ := {"PATH_INFO": "/api/v1/runs"})
before = set(sys.modules)
application(environ, lambda status, headers: print(status))
print([name for name in sys.modules.keys() - before if name.startswith(("afterlog", "dashboard", "ingest", "ledger"))])
"""


def test_the_first_request_imports_none_of_the_project_so_no_thread_meets_a_half_imported_module(installation):
    printed = subprocess.check_output([sys.executable, "-c", FIRST_REQUEST], env=installation.env, text=True)
    assert printed.splitlines() == ["401 Unauthorized", "[]"]
