"""Runs one `afterlog` command per line of input, so that setting up a test does not start Django again and again."""

import io
import json
import sys

import django
from django.core.management import CommandError, call_command
from django.db import connection

from afterlog.runtime import gc_tuning

if __name__ == "__main__":
    with gc_tuning.for_good():
        django.setup()
    for line in sys.stdin:
        output = io.StringIO()
        try:
            call_command(*json.loads(line), stdout=output)
        except CommandError as error:
            sys.exit(f"{output.getvalue()}{error}")
        connection.close()
        print(json.dumps(output.getvalue().strip()), flush=True)
