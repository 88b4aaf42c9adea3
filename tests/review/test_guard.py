"""Who may use the server, and what it serves."""

import socket

import psutil
import pytest
from support.reviews import serving

from ofr_sdk.cli import main

EDIT = {"frame": 5, "wanted": True}


def test_every_address_needs_the_token(review, output):
    client = review(output)
    rules = list(client.raw.application.url_map.iter_rules())
    assert len(rules) > 10
    assert all(rule.rule.startswith("/token/") for rule in rules)
    for path in "/", "/state", "/toke/state", "/tokens/", "/é/state", "//token/../static/main.js":
        assert client.raw.get(path).status_code == 403


@pytest.mark.parametrize(
    ("host", "origin", "reads", "writes"),
    [
        ("127.0.0.1:8000", "http://127.0.0.1:8000", 200, 200),
        ("localhost:9000", "http://localhost:9000", 200, 200),
        ("127.0.0.1:8000", None, 200, 403),
        ("127.0.0.1:8000", "http://127.0.0.1:8001", 403, 403),
        ("127.0.0.1:8000", "null", 403, 403),
        ("other.test:8000", "http://other.test:8000", 403, 403),
        ("localhost.other.test", None, 403, 403),
    ],
)
def test_host_and_origin_are_checked(review, output, host, origin, reads, writes):
    client, headers = review(output), {"Host": host} | ({"Origin": origin} if origin else {})
    assert client.raw.get("/token/state", headers=headers).status_code == reads
    assert client.raw.post("/token/cut", json=EDIT, headers=headers).status_code == writes
    assert client.session.ledger.path.exists() == (writes == 200)


def test_nothing_is_served_but_the_page_and_the_job(review, output):
    client = review(output)
    with client.get("static/main.js") as script:
        assert script.mimetype == "text/javascript"
    for path in "static/../server.py", "static/%2e%2e/server.py", "out.mkv", "frames/3/source":
        assert client.get(path).status_code == 404
    assert client.get("frames/40/before").status_code == 400
    assert "script-src 'self'" in client.get("").headers["Content-Security-Policy"]


def test_it_listens_on_loopback_alone_and_ends_quietly(output):
    with serving(output) as (address, process):
        (listening,) = psutil.Process(process.pid).net_connections()
        assert address.startswith(f"http://127.0.0.1:{listening.laddr.port}/")
        assert listening.laddr.ip == "127.0.0.1"
    assert process.returncode in (0, 130)


def test_a_port_that_is_taken_is_told_in_a_line(output, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["review", str(output), "--no-browser", "--port", str(port)]) == 1
    assert capsys.readouterr().err.startswith(f"ofr: port {port} cannot be used: ")
