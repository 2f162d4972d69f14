"""Who may talk to the server: a page on this machine that was opened at the printed address."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
_HOSTS = (LOOPBACK, "localhost")
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is the first part of every path. Any port will do, since a tunnel may change it."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = PlainTextResponse("Open the address that `shiftproof app` printed.", 403)
        await (self._app if self._allows(scope) else refusal)(scope, receive, with_headers)

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, token = headers.get("host", ""), scope["path"][1:].partition("/")[0]
        return (
            host.partition(":")[0] in _HOSTS
            and headers.get("origin") in (None, f"http://{host}")
            and secrets.compare_digest(token.encode(), self._token.encode())
        )
