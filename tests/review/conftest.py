import shutil

import pytest
from support import films, reviews

from ofr_sdk import Restorer
from ofr_sdk.review.server import application
from ofr_sdk.review.session import Session


@pytest.fixture(scope="session")
def restored(tmp_path_factory):
    """An output that tests must not change. Whatever is not repaired in it is as scanned."""
    source = films.save(tmp_path_factory.mktemp("scan") / "scan.mkv", reviews.scan()[0])
    output = tmp_path_factory.mktemp("restored") / "out.mkv"
    restorer = Restorer(backend="cpu", threads=1, flicker=0, scratch=0, grain=0)
    restorer.restore_file(source, output, report=True)
    return output


@pytest.fixture
def output(restored, tmp_path):
    """A copy of `restored` to review."""
    return shutil.copytree(restored.parent, tmp_path / "job") / restored.name


class Client:
    """Talks to a review's application as its page does, with no socket between them."""

    def __init__(self, output, **options):
        self.session = Session(output, **options)
        self.raw = application(self.session, "token").test_client()

    def get(self, path, **query):
        return self.raw.get(f"/token/{path}", query_string=self._versioned(query))

    def post(self, path, body=None, **query):
        return self.raw.post(
            f"/token/{path}",
            json=body or {},
            query_string=self._versioned(query),
            headers={"Origin": "http://localhost"},
        )

    def state(self):
        return self.get("state", version="").json

    def shots(self, key):
        return [shot[key] for shot in self.state()["decisions"]["shots"]]

    def apply(self, **body):
        assert self.post("apply", body).json == {"reason_to_redo": None}
        self.session.applier.wait()
        return self.state()["applying"]

    def _versioned(self, query):
        return {"version": self.session.version} | query


@pytest.fixture
def review():
    """Opens clients."""
    clients = []
    yield lambda output, **options: clients.append(Client(output, **options)) or clients[-1]
    for client in clients:
        client.session.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@pytest.fixture
def visit(browser):
    """Opens laptop-sized tabs. None may raise an error, show an alert or ask another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    own = ("http://127.0.0.1:", "data:", "file:")

    def opened(address):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert not faults
