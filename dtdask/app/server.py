"""The server behind the page: on loopback only, and every request needs the token."""

import asyncio
import inspect
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any
from urllib.parse import quote

from aiohttp import web

from dtdask.app.drawing import Drawing, typed
from dtdask.app.footage import Footage, videos_of
from dtdask.app.labelled import Labelled
from dtdask.app.regions import Regions
from dtdask.app.reviewing import Reviewing
from dtdask.app.sheet import StaleError
from dtdask.core import files
from dtdask.core.errors import DtdaskError, InputError
from dtdask.corpus.opening import open_corpus

Handler = Callable[[web.Request], Awaitable[web.Response]]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src blob:",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_VIDEO, _EVENT = r"/videos/{video:\d{1,9}}", r"/events/{event:\d{1,9}}"


def app_to_annotate(corpus: str, out: str, options: files.Options = None) -> "App":
    footage, regions = Footage(videos_of(open_corpus(corpus, storage_options=options))), Regions(out, options)
    return App(footage, regions, Drawing(footage, regions), None)


def app_to_review(folder: str, out: str, options: files.Options = None) -> "App":
    labelled, regions = Labelled(folder, options), Regions(out, options)
    if regions.url.startswith(labelled.url + "/") and regions.url.endswith(("/events.csv", "/timeline.csv")):
        raise InputError(f"{regions.name}: it is one of the folder's own results; give the manifest another name")
    footage = Footage(labelled.videos)
    drawing = Drawing(footage, regions, labelled.list_all_videos)
    return App(footage, regions, drawing, Reviewing(labelled, footage, regions, drawing))


class App:
    def __init__(self, footage: Footage, regions: Regions, drawing: Drawing, reviewing: Reviewing | None) -> None:
        self._footage, self._regions, self._drawing, self._reviewing = footage, regions, drawing, reviewing
        self._token = secrets.token_urlsafe(24)
        # Saves go one at a time, so that they never cross, and pictures do not hold them up.
        self._in_turn, self._for_pictures = ThreadPoolExecutor(1), ThreadPoolExecutor(3)

    def serve(self, port: int, announce: Callable[[str], None]) -> None:
        """Until interrupted. `announce` gets the page's address, which holds the token."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port}: {error}") from None
        application = web.Application(middlewares=[self._guard])
        application.add_routes(self._routes())
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={self._token}")
        web.run_app(application, sock=listener, print=None, access_log=None, shutdown_timeout=1)

    def _routes(self) -> list[web.RouteDef]:
        routes = [
            web.get(r"/{name:([a-z]+\.(js|css))?}", self._static),
            web.get("/about", self._answering(self._about)),
            web.post("/revert", self._answering(self._revert)),
            web.get("/videos", self._answering(self._drawing.videos)),
            web.get(_VIDEO, self._answering(self._drawing.video)),
            web.get(_VIDEO + "/thumbnail", self._answering(lambda video: self._footage.thumbnail(video), "image/jpeg")),
            web.get(_VIDEO + r"/frames/{frame:\d{1,9}}", self._answering(self._frame, "image/jpeg")),
            web.post(_VIDEO + "/regions", self._answering(self._drawing.save)),
        ]
        if review := self._reviewing:
            routes += [
                web.get("/events", self._answering(review.events)),
                web.get(_EVENT, self._answering(review.place)),
                web.get(_EVENT + "/thumbnail", self._answering(review.thumbnail, "image/jpeg")),
                web.get(_EVENT + "/clip", self._answering(review.clip, "video/mp4")),
                web.post(_EVENT + "/verdict", self._answering(review.judge)),
            ]
        return routes

    @web.middleware
    async def _guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        has_token = secrets.compare_digest(
            request.query.get("token", "").encode(errors="replace"), self._token.encode()
        )
        if not has_token or request.host.rpartition(":")[0] not in ("127.0.0.1", "localhost"):
            raise web.HTTPForbidden(text="Open the address that dtdask printed.")
        try:
            response = await handler(request)
        except DtdaskError as error:
            response = web.Response(status=409 if isinstance(error, StaleError) else 400, text=str(error))
        response.headers.update(_HEADERS)
        return response

    async def _static(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "page.html"
        if not (file := resources.files(__package__) / "static" / name).is_file():
            raise web.HTTPNotFound
        text = re.sub(r'(?<="\./)([a-z]+\.(js|css))(?=")', rf"\1?token={self._token}", file.read_text("utf-8"))
        return web.Response(text=text, content_type=_TYPES[name.rpartition(".")[2]])

    def _answering(self, answer: Callable[..., Any], picture_type: str = "") -> Handler:
        """The answer is given the numbers in the path, the query's parameters, and any body as `change`."""

        async def handle(request: web.Request) -> web.Response:
            arguments: dict[str, Any] = {name: value for name, value in request.query.items() if name != "token"}
            arguments |= {name: int(value) for name, value in request.match_info.items()}
            if "video" in request.match_info and arguments["video"] >= len(self._footage.videos):
                raise web.HTTPNotFound
            try:
                if request.method == "POST":
                    arguments["change"] = {"key": secrets.token_hex()} | await request.json()
                inspect.signature(answer).bind(**arguments)
            except (ValueError, TypeError):
                raise InputError("the request is not one that the page makes") from None
            pool = self._for_pictures if picture_type else self._in_turn
            result = await asyncio.wrap_future(pool.submit(answer, **arguments))
            if isinstance(result, web.Response):
                return result
            return web.Response(body=result, content_type=picture_type) if picture_type else web.json_response(result)

        return handle

    def _about(self) -> dict[str, Any]:
        return {"manifest": self._regions.name, "review": self._reviewing and self._reviewing.overview()}

    def _frame(self, video: int, frame: int) -> web.Response:
        if frame >= len(self._footage.index(video)):
            raise InputError(f"there is no frame {frame}")
        picture, damage = self._footage.jpeg(video, frame)
        return web.Response(body=picture, content_type="image/jpeg", headers={"X-Damage": quote(damage)})

    def _revert(self, change: dict[str, Any]) -> dict[str, Any]:
        key, reverted = typed(change["key"]), typed(change.get("reverted"))
        self._regions.revert(key, reverted)
        return self._reviewing.revert(key, reverted) if self._reviewing else {}
