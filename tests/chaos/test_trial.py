import pytest

from tests.chaos import checks, faults, report
from tests.chaos.trial import SHORT, Trial


@pytest.mark.usefixtures("database_env")  # It brings its own, and this puts it among the files that go first.
@pytest.mark.postgres_only
@pytest.mark.timeout(900)
def test_nothing_is_lost_or_repeated_through_every_kind_of_fault(tmp_path):
    result = Trial(SHORT, tmp_path, print).run()
    violations = checks.violations(result.history)

    assert not any(violations.values()), f"Logs are in {tmp_path}\n{report.render(result, violations)}"
    assert result.struck == dict.fromkeys(faults.KINDS, 1)
    exercised = ("Events sent again", "Undos delivered again", "Lapses", "Repairs", "Resumes approved")
    exercised += ("Payments approved", "Payments denied", "Runs parked", "Calls over the limit", "Calls stopped")
    exercised += ("Rollbacks of several runs", "Requests with a revoked key")
    exercised += ("Writes on their run's last process", "Writes on another process")
    assert [name for name in exercised if not result.figures[name]] == []
