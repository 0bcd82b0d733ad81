import sys
from collections import Counter
from typing import Any

from afterlog.doctor.findings import Grade
from afterlog.doctor.run_checks import examine
from afterlog.management.base import AfterlogCommand
from ledger.core.plurals import count


class Command(AfterlogCommand):
    help = "Check the set-up and the running service, and say how to mend what is wrong."

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False  # It must neither migrate the database nor give up without it.

    def handle(self, *args: Any, **options: Any) -> None:
        grades = Counter[Grade]()
        for check, finding in examine():
            grades[finding.grade] += 1
            self.stdout.write(f"{finding.grade:<9}{check:<14}{finding.text}")
            if finding.mend:
                self.stdout.write(f"{'':<23}To mend: {finding.mend}")
            self.stdout.flush()
        self.stdout.write(f"\n{count(grades[Grade.FAULT], 'fault')} and {count(grades[Grade.WARNING], 'warning')}.")
        if grades[Grade.FAULT]:
            sys.exit(1)
