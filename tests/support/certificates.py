import shutil
import subprocess

import pytest


def self_signed(folder):
    """Makes `cert.pem`, for localhost, and its `key.pem`."""
    if not shutil.which("openssl"):
        pytest.skip("It needs openssl.")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run([*make.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=folder, check=True)
    return folder / "cert.pem", folder / "key.pem"
