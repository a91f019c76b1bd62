"""The HTTP predictor."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from railfast.inference.predictor import Predictor

MAX_WAITING = 32
UPLOAD_SECONDS = 60


class Detection(BaseModel):
    label: str
    score: float
    box: tuple[float, float, float, float]


class Prediction(BaseModel):
    file: str
    detections: list[Detection]


class Limits:
    """Refuses an upload that is too large, too slow or one too many, before it is stored."""

    def __init__(self, app: ASGIApp, megabytes: float, waiting: int) -> None:
        self.app, self.megabytes, self.room = app, megabytes, waiting

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        if not self.room:
            busy = JSONResponse(
                {"detail": "Too many photos are waiting."}, 429, {"Retry-After": "1"}
            )
            return await busy(scope, receive, send)
        received, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def within_limits() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {UPLOAD_SECONDS} s.") from None
            received += len(message.get("body", b""))
            if received > self.megabytes * 1e6:
                raise HTTPException(413, f"The upload is over the limit of {self.megabytes:g} MB.")
            return message

        self.room -= 1
        try:
            return await self.app(scope, within_limits, send)
        finally:
            self.room += 1


def create_app(predictor: Predictor, megabytes: float, waiting: int = MAX_WAITING) -> FastAPI:
    # FastAPI's own documentation page would load its scripts from another site.
    app = FastAPIOffline(
        title="railfast", redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.add_middleware(Limits, megabytes=megabytes, waiting=waiting)
    worker = ThreadPoolExecutor(1)  # the network already uses every core

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(files(__package__).joinpath("server.html").read_text(encoding="utf-8"))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers even while the model is busy."""
        facts = ("classes", "defects", "size", "threshold", "synthetic")
        return {"status": "ok", **{name: getattr(predictor, name) for name in facts}}

    @app.post("/predict", response_model=Prediction)
    async def predict(
        file: UploadFile, conf: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> Any:
        """Boxes are `[x1, y1, x2, y2]`, in pixels of the upright photo."""
        rows = await asyncio.wrap_future(worker.submit(predictor.predict, file.file, conf))
        if rows and "error" in rows[0]:
            raise HTTPException(422, f"The upload {rows[0]['error']}")
        return {"file": file.filename or "", "detections": rows}

    return app
