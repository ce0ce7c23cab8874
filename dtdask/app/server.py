"""The server behind the page: on loopback only, and every request needs the token."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any

from aiohttp import web

from dtdask.app.footage import Footage
from dtdask.app.regions import Regions, StaleError
from dtdask.core import files, urls
from dtdask.core.errors import ClipError, DtdaskError, InputError
from dtdask.corpus.opening import open_corpus
from dtdask.video.framing import Clip, Crop

_NUMBERS = ("start", "stop", "top", "left", "height", "width")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src 'self' data:",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def serve(corpus: str, out: str, port: int, announce: Callable[[str], None], options: files.Options = None) -> None:
    """Serve the page until interrupted. `announce` gets its address, which holds the token."""
    if urls.suffix(urls.absolute(out)) != ".csv":
        raise InputError(f"{urls.redact(out)}: the name of a manifest must end in .csv")
    page = _Page(Footage(open_corpus(corpus, storage_options=options)), Regions(urls.absolute(out), options))
    page.regions.rows()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}: {error}") from None
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={page.token}")
    web.run_app(page.application(), sock=listener, print=None, access_log=None, shutdown_timeout=1)


class _Page:
    def __init__(self, footage: Footage, regions: Regions) -> None:
        self.footage, self.regions, self.token = footage, regions, secrets.token_urlsafe(24)
        self._thread = ThreadPoolExecutor(1)  # one at a time, so that saves never cross
        self._paths = [regions.path_to(source.url, source.member) for source in footage.sources]
        folder = urls.parent(regions.url)
        self._video_at = {urls.join(folder, path): video for video, path in enumerate(self._paths)}
        self._video_at |= {source.url: video for video, source in enumerate(footage.sources) if not source.member}

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.add_routes([
            web.get("/{name:(page\\.js)?}", self._static),
            web.get("/videos", self._threaded(self._videos)),
            web.get("/videos/{video:\\d{1,9}}", self._threaded(self._video)),
            web.get("/videos/{video:\\d{1,9}}/frames/{frame:\\d{1,9}}", self._threaded(self._frame)),
            web.post("/videos/{video:\\d{1,9}}/regions", self._threaded(self._save)),
        ])  # fmt: skip
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        has_token = secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), self.token.encode())
        if not has_token or request.host.rpartition(":")[0] not in ("127.0.0.1", "localhost"):
            raise web.HTTPForbidden(text="Open the address that `dtdask annotate` printed.")
        try:
            response = await handler(request)
        except DtdaskError as error:
            response = web.Response(status=409 if isinstance(error, StaleError) else 400, text=str(error))
        response.headers.update(_HEADERS)
        return response

    async def _static(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "page.html"
        text = (resources.files(__package__) / name).read_text("utf-8").replace("{{token}}", self.token)
        return web.Response(text=text, content_type="text/html" if name == "page.html" else "text/javascript")

    def _threaded(self, answer: Callable[..., Any]) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            arguments: dict[str, Any] = {name: int(value) for name, value in request.match_info.items()}
            if arguments.get("video", 0) >= len(self._paths):
                raise web.HTTPNotFound
            if request.method == "POST":
                try:
                    arguments["change"] = dict(await request.json())
                except (ValueError, TypeError):
                    raise InputError("the request is not a JSON object") from None
            result = await asyncio.wrap_future(self._thread.submit(answer, **arguments))
            return (
                web.Response(body=result, content_type="image/jpeg")
                if isinstance(result, bytes)
                else web.json_response(result)
            )

        return handle

    def _videos(self) -> dict[str, Any]:
        return {"manifest": self.regions.name, "names": self.footage.names}

    def _video(self, video: int) -> dict[str, Any]:
        index, rows = self.footage.index(video), self.regions.rows()
        regions = []
        for row in rows[rows["url"].map(self._video_at) == video].to_dict("records"):
            clip = Clip(0, *(row[field] for field in Clip._fields[1:]))
            with contextlib.suppress(ClipError):  # a time past the end is shown as the whole video
                clip = clip.in_frames(index)
            ends = {
                "stop": len(index) if clip.stop < 0 else clip.stop,
                "height": clip.height or index.shape[0] - clip.top,
            }
            ends["width"] = clip.width or index.shape[1] - clip.left
            regions.append(
                {name: row[name] for name in ("id", "label", "group")} | {n: getattr(clip, n) for n in _NUMBERS} | ends
            )
        return {
            "frames": len(index), "height": index.shape[0], "width": index.shape[1], "seconds": float(index.times[-1]),
            "regions": regions, "counts": rows["label"].value_counts().sort_index().to_dict(),
        }  # fmt: skip

    def _frame(self, video: int, frame: int) -> bytes:
        if frame >= len(self.footage.index(video)):
            raise InputError(f"there is no frame {frame}")
        return self.footage.jpeg(video, frame)

    def _save(self, video: int, change: dict[str, Any]) -> dict[str, Any]:
        region = change.get("region")
        self.regions.change(
            change.get("id"), None if region is None and "id" in change else self._checked(video, region)
        )
        return self._video(video)

    def _checked(self, video: int, region: Any) -> dict[str, Any]:
        if not isinstance(region, dict) or not all(
            type(region.get(name)) is int and region[name] >= 0 for name in _NUMBERS
        ):
            raise InputError("a rectangle needs whole numbers from 0 for its frames and its place")
        label, group = (" ".join(str(region.get(name) or "").split()) for name in ("label", "group"))
        numbers, index = {name: region[name] for name in _NUMBERS}, self.footage.index(video)
        if not label:
            raise InputError("give the rectangle a class")
        if numbers["stop"] <= numbers["start"] or min(numbers["height"], numbers["width"]) < 1:
            raise InputError("the rectangle is empty, or its last frame is before its first")
        Clip(0, **numbers).check_length(len(index))
        Crop(Clip(0, **numbers), None, index.shape)
        return {"path": self._paths[video], "label": label, "group": group} | numbers
