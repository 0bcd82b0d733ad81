import subprocess
import sys


def test_a_new_process_imports_every_route_before_its_first_request(installation):
    script = "import sys, afterlog.wsgi; assert 'afterlog.urls' in sys.modules"
    subprocess.run([sys.executable, "-c", script], env=installation.env, check=True)
