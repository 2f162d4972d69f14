"""`app`, from top to bottom."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any

import uvicorn

from shiftproof.app.guard import LOOPBACK, Guard
from shiftproof.app.live import LiveJob, Watched
from shiftproof.app.routes import application
from shiftproof.core.errors import InputError
from shiftproof.field.job import FieldJob
from shiftproof.field.options import AutoOptions


def run_app(
    data: str | None = None,
    *,
    out: Path,
    port: int = 0,
    browser: bool,
    progress: bool,
    **given: Any,
) -> None:
    """Serve until Ctrl-C. With `port` 0, any free one is taken. The rest is as in `auto`."""
    options = AutoOptions(**given)
    if options.field is None:
        raise InputError("The app labels the images of a field. Add --field DATA.")
    watched = Watched(progress)
    with listening(port) as listener, FieldJob.opened(data, options, out, watched) as job:
        live = LiveJob(job, watched)
        with suppress(KeyboardInterrupt), serving(live, listener) as address:
            print(address, flush=True)
            watched.note("Open that address in a browser. Ctrl-C stops the app.")
            if browser:
                # A browser in the terminal does not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            live.learn()
        watched.note(f"Your labels are in {out}. The same command goes on from here, as does auto.")
        if live.solved:
            watched.note("Saving the model and its report. Another Ctrl-C skips that.")
            job.save()
            watched.note(f"Model:  {job.folder.model}\nReport: {job.folder.report}")


def listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"--port {port}: cannot be used ({getattr(error, 'strerror', error)}). Choose another."
        ) from error


@contextmanager
def serving(live: LiveJob, listener: socket.socket) -> Iterator[str]:
    """Yields the address. The server has its own thread, so Ctrl-C interrupts the long work."""
    token = secrets.token_urlsafe(24)
    with tempfile.TemporaryDirectory(prefix="shiftproof-") as scratch:
        guarded = Guard(application(live, token, Path(scratch)), token)
        # An access log would hold the token.
        config = uvicorn.Config(
            guarded, lifespan="off", ws="none", log_level="warning", access_log=False
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=copy_context().run, args=[server.run, [listener]])
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
