"""What the page may ask of the server."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from shiftproof.app import decision, page, review
from shiftproof.app.labelling import Labelling
from shiftproof.app.live import LiveJob
from shiftproof.app.page import Figures
from shiftproof.app.pictures import Encoded, Pictures
from shiftproof.app.shipping import FILES, Shipping
from shiftproof.core.errors import InputError
from shiftproof.field.labelling.page import data_uri
from shiftproof.models.export import snippet_source

_LOOKS, _SECONDS_BETWEEN_LOOKS = 50, 0.02
_MOST_BYTES = 200 * 10**6
_KEEP = {"Cache-Control": "private, max-age=86400"}  # The next start has another address.

Handler = Callable[[Request, bytes], object]


def application(live: LiveJob, token: str, scratch: Path) -> Starlette:
    site = _Site(live, scratch)
    routes = [
        _route("GET", "/", site.page),
        Route("/state", site.news),
        _route("GET", "/figures", site.figures),
        _route("GET", "/review", site.review),
        _route("GET", "/pictures/{row:int}", site.picture),
        _route("GET", "/heatmaps/{row:int}", site.heatmap),
        _route("GET", "/examples/{index:int}/{at:int}", site.example),
        _route("GET", "/classify.py", lambda *_: PlainTextResponse(snippet_source())),
        _route("GET", "/files/{name}", site.download),
        _route("POST", "/files/{name}", site.make),
        _route("POST", "/answers", site.answer),
        _route("POST", "/classes", site.edit_classes),
        _route("POST", "/decision", site.decide),
        _route("POST", "/try", site.try_picture),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])


def _route(method: str, path: str, handler: Handler) -> Route:
    """The handler runs in a thread. What it returns goes out as JSON, unless it is a response."""

    def respond(request: Request, body: bytes) -> Response:
        try:
            result = handler(request, body)
        except InputError as error:
            return PlainTextResponse(str(error).encode(errors="backslashreplace"), 400)
        return result if isinstance(result, Response) else _as_json(result)

    async def endpoint(request: Request) -> Response:
        if int(request.headers.get("content-length", 0)) > _MOST_BYTES:
            raise HTTPException(413, "That file is too large. Try it with shiftproof predict.")
        return await run_in_threadpool(respond, request, await request.body())

    return Route(path, endpoint, methods=[method])


def _as_json(value: object) -> Response:
    """In ASCII, which also holds a file's name that is no valid text."""
    return Response(json.dumps(value), media_type="application/json")


def _fields(body: bytes, **kinds: Any) -> list[Any]:
    """Those of a JSON object, each of its kind. One that is missing is None."""
    try:
        given = json.loads(body)
    except ValueError:
        given = None
    if not isinstance(given, dict) or not all(isinstance(given.get(x), kinds[x]) for x in kinds):
        raise InputError(f"Send a JSON object with {', '.join(kinds)}.")
    return [given.get(name) for name in kinds]


def _number(request: Request, name: str) -> int:
    try:
        return int(request.query_params.get(name, -1))
    except ValueError:
        raise HTTPException(400, f"{name} must be a whole number.") from None


def _image(picture: Encoded) -> Response:
    return Response(picture[0], media_type=picture[1], headers=_KEEP)


class _Site:
    def __init__(self, live: LiveJob, scratch: Path) -> None:
        self._live, self._labelling, self._pictures = live, Labelling(live), Pictures(live)
        self._figures, self._shipping = Figures(live), Shipping(live, scratch)

    def page(self, request: Request, body: bytes) -> Response:
        content, policy = page.page()
        return HTMLResponse(content, headers={"Content-Security-Policy": policy})

    async def news(self, request: Request) -> Response:
        """The state, as soon as it is newer than the page's. After a second, it asks again."""
        for _ in range(_LOOKS):
            if self._live.version > _number(request, "after"):
                return _as_json(await run_in_threadpool(self._state))
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        return Response(status_code=204)

    def figures(self, request: Request, body: bytes) -> object:
        return self._figures.latest

    def review(self, request: Request, body: bytes) -> object:
        group, most = request.query_params.get("group", ""), _number(request, "most")
        return review.gallery(self._live.outcome, self._labelling, group, most)

    def picture(self, request: Request, body: bytes) -> Response:
        row = self._row(request.path_params["row"])
        return _image(self._pictures.of_field(row, small="small" in request.query_params))

    def heatmap(self, request: Request, body: bytes) -> Response:
        return _image(self._pictures.heated(self._row(request.path_params["row"])))

    def example(self, request: Request, body: bytes) -> Response:
        try:
            return _image(self._pictures.example(**request.path_params))
        except IndexError:
            raise HTTPException(404) from None

    def answer(self, request: Request, body: bytes) -> object:
        row, label, purpose = _fields(body, row=int, label=str | None, purpose=str)
        self._labelling.answer(self._row(row), label, purpose)
        return self._state()

    def edit_classes(self, request: Request, body: bytes) -> object:
        self._labelling.name_class(*_fields(body, name=str, old=str | None))
        return self._state()

    def decide(self, request: Request, body: bytes) -> object:
        number = int | float | None
        name, cost, coverage = _fields(body, name=str | None, cost=number, coverage=number)
        if name is None:
            decision.set_coverage(self._live, coverage)
        else:
            decision.set_cost(self._live, name, cost)
        return self._state()

    def try_picture(self, request: Request, body: bytes) -> object:
        answer, pictures = self._pictures.tried(request.query_params.get("name", "The file"), body)
        return {"sentence": page.sentence_of(answer), "pictures": [data_uri(*x) for x in pictures]}

    def make(self, request: Request, body: bytes) -> object:
        return {"note": self._shipping.make(self._file_name(request))}

    def download(self, request: Request, body: bytes) -> Response:
        if not (file := self._shipping.file(self._file_name(request))).is_file():
            raise HTTPException(404)
        return FileResponse(file, filename=file.name)

    def _state(self) -> dict[str, object]:
        live = self._live
        # The version is read first, so it never claims a change that the rest lacks.
        version, solved = live.version, live.solved
        return self._labelling.state() | {
            "version": version,
            "solved": solved.number if solved else 0,
            "activity": live.activity or ("" if solved else "Preparing the model"),
            "problem": live.problem,
            "decision": decision.state(live),
        }

    def _row(self, row: int) -> int:
        if row not in range(len(self._live.job.listing)):
            raise HTTPException(404, "The field has no such image.")
        return row

    def _file_name(self, request: Request) -> str:
        if (name := request.path_params["name"]) not in FILES:
            raise HTTPException(404)
        return name
