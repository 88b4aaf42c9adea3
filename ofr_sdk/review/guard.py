"""Keeping the server to the person who started it.

Every address begins with a secret token. It is not kept in a cookie, because browsers send a
host's cookies to all of its ports, and so to other users' servers on the same machine.
"""

from __future__ import annotations

import hmac
import re

from flask import Flask, Response, abort, request

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
"""Any port will do, so that an SSH tunnel may use another."""
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, token: str) -> None:
    """Make `app` refuse a request that lacks the token, or that another site has sent."""

    @app.before_request
    def check() -> None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        # A site that points its own name at loopback still has to send that name.
        if not _LOOPBACK.fullmatch(host):
            abort(403, "This page is served only under 127.0.0.1 and localhost.")
        reading = request.method in ("GET", "HEAD")
        if origin != f"http://{host}" and not (reading and origin is None):
            abort(403, "This request did not come from the review page.")
        given = request.path.removeprefix("/").partition("/")[0]
        if not hmac.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that ofr review printed. It is new at each start.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response
