"""The review page's web application, and serving it on loopback."""

from __future__ import annotations

import logging
import mimetypes
import os
import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from flask import Flask, Response
from jinja2 import FileSystemLoader
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from ofr_sdk.errors import OfrError, SettingError
from ofr_sdk.evidence.report import STYLE
from ofr_sdk.review.deciding import deciding_routes
from ofr_sdk.review.edits import Conflict
from ofr_sdk.review.guard import guard
from ofr_sdk.review.reading import reading_routes
from ofr_sdk.review.session import Session

LOOPBACK = "127.0.0.1"
THREADS = 8
"""More than the six connections that a browser opens, so that no request waits for a thread."""
LARGEST_REQUEST = 2**24
LARGEST_PICTURE = 2**28
"""Bytes. A larger answer would be passed through a temporary file."""
LINK_SECONDS = 30
_STATUS = {Conflict: 409, SettingError: 400, msgspec.MsgspecError: 400, OfrError: 500, OSError: 500}


def application(session: Session, token: str) -> Flask:
    """The page and all that it asks for, under /`token`/. An error is one line of plain text."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as text/plain
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.jinja_loader = FileSystemLoader([Path(__file__).parent, STYLE.parent])
    app.json.sort_keys = False  # type: ignore[attr-defined]
    guard(app, token)
    for routes in reading_routes(session), deciding_routes(session):
        app.register_blueprint(routes, url_prefix=f"/{token}")
    for kind in HTTPException, *_STATUS:
        app.register_error_handler(kind, _explained)
    return app


def _explained(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        text, status = error.description or "", error.code
    else:
        text, status = str(error), next(s for k, s in _STATUS.items() if isinstance(error, k))
    return Response(text.encode(errors="replace"), status, mimetype="text/plain")


class Server:
    """Listens from the moment that it is made. Port 0 is any that is free."""

    def __init__(self, session: Session, port: int = 0) -> None:
        token = secrets.token_urlsafe(24)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            self._server = create_server(
                application(session, token),
                host=LOOPBACK,
                port=port,
                threads=THREADS,
                max_request_body_size=LARGEST_REQUEST,
                outbuf_overflow=LARGEST_PICTURE,
                outbuf_high_watermark=LARGEST_PICTURE,
            )
        except OSError as error:
            raise SettingError(f"port {port} cannot be used: {error.strerror}") from error
        self.address = f"http://{LOOPBACK}:{self._server.effective_port}/{token}/"  # type: ignore[union-attr]

    def run(self, browser: bool = False) -> None:
        """Serve until the process is interrupted, and open the page in a browser if asked to."""
        with ExitStack() as stack:
            if browser:
                with suppress(OSError):  # the address can still be opened by hand
                    link = stack.enter_context(_link_to(self.address))
                    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            self._server.run()


@contextmanager
def _link_to(address: str) -> Iterator[str]:
    """The address of a private file that leads to `address`, and that lasts only a short while.

    Other users can read a command's arguments, so a browser must not be started with the token.
    The file is in the home folder, because sandboxed browsers cannot read the temporary one.
    """
    handle, name = tempfile.mkstemp(".html", "ofr-review-", Path.home())
    remove = partial(Path(name).unlink, missing_ok=True)
    timer = threading.Timer(LINK_SECONDS, remove)
    try:
        with os.fdopen(handle, "w") as file:
            file.write(f'<meta http-equiv="refresh" content="0;url={address}">')
        timer.start()
        yield Path(name).as_uri()
    finally:
        timer.cancel()
        remove()
