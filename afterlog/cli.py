"""The `afterlog` command: Django's management commands, with the product's own in front."""

import os
import sys
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

from afterlog.runtime import gc_tuning


def main() -> None:
    # Not setdefault: a shell that is set up for another Django project must not redirect this one.
    os.environ["DJANGO_SETTINGS_MODULE"] = "afterlog.settings"
    arguments = sys.argv[1:]
    try:
        with gc_tuning.for_good():
            django.setup()
        if arguments in ([], ["help"], ["--help"], ["-h"]):
            print(overview())
        elif arguments in (["version"], ["--version"]):
            print(version("afterlog"))
        else:
            execute_from_command_line(["afterlog", *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"afterlog: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def overview() -> str:
    commands = [
        f"  {name:<10}{load_command_class(app, name).help.splitlines()[0]}"
        for name, app in sorted(get_commands().items())
        if app == "afterlog"
    ]
    return "\n".join(
        [
            "usage: afterlog COMMAND [OPTIONS]",
            "",
            "The commit layer for AI agents' tool calls. Start with `afterlog demo` or `afterlog up`.",
            "",
            *commands,
            "",
            "`afterlog COMMAND --help` gives a command's options. Django's own commands work too:",
            "`afterlog help --commands` lists them all.",
        ]
    )
