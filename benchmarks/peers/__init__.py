"""Other libraries, in an environment and a process of their own."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.environment import python_with

HERE = Path(__file__).parent


@contextmanager
def peer(environment: Path, module: str, **settings: Any) -> Iterator[Callable[..., Any]]:
    """Yields a function that hands the peer one request, and returns its answer."""
    wanted = (HERE / "requirements.txt").read_text().splitlines()
    python = python_with(wanted, environment, sees_ours=True)
    command = [python, "-m", f"{__name__}.{module}", json.dumps(settings)]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        assert process.stdin
        assert process.stdout

        def ask(*request: Any) -> Any:
            print(json.dumps(request), file=process.stdin, flush=True)
            return answer()

        def answer() -> Any:
            return json.loads(process.stdout.readline() or sys.exit(f"The peer {module} ended."))

        answer()  # Its start must not slow the other side.
        yield ask


class Line:
    """The peer's end. Whatever else it prints goes to standard error."""

    def __init__(self) -> None:
        self.settings = json.loads(sys.argv[1])
        self._out, sys.stdout = sys.stdout, sys.stderr

    def reply(self, answer: Any = None) -> Any:
        """Returns the next request, and ends the process when there is none."""
        print(json.dumps(answer), file=self._out, flush=True)
        return json.loads(sys.stdin.readline() or sys.exit())
