"""The examples' executor: it undoes and probes with their tools, and resumes a run in a new process."""

from afterlog.demo.example import Example, Job, for_each, run_process
from afterlog_client import Brief

# Every example asks for its own actions, and together they should leave an idle demo idle.
POLL_SECONDS = 1.5


def serve(name: str, example: Example) -> None:
    @example.log.resume
    def restart(run_id: str, brief: Brief) -> None:
        run_process(name, Job(run_id))

    example.log.serve(poll=POLL_SECONDS)


if __name__ == "__main__":
    for_each(serve)
