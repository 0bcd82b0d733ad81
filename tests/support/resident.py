"""Runs one `afterlog` command per line of input, so that setting up a test does not start Django again and again."""

import io
import json
import sys

import django
from django.core.management import call_command
from django.db import connection

if __name__ == "__main__":
    django.setup()
    for line in sys.stdin:
        output = io.StringIO()
        call_command(*json.loads(line), stdout=output)
        connection.close()
        print(json.dumps(output.getvalue().strip()), flush=True)
