import functools
import http.server
import threading
from dataclasses import replace

import pytest
from safetensors.torch import save_file
from support import reference

from ofr_sdk.cli import main
from ofr_sdk.engine import Engine
from ofr_sdk.export import download
from ofr_sdk.training import checkpoint


@pytest.fixture(scope="session")
def dart_file(tmp_path_factory):
    """Seeded weights in the layout of the authors' release."""
    path = tmp_path_factory.mktemp("release") / "dart.safetensors"
    save_file(reference.tensors("dart"), path)
    return path


@pytest.fixture(scope="session")
def release_url(dart_file):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=dart_file.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{dart_file.name}"
        server.shutdown()


@pytest.fixture(scope="session")
def paper_dart(dart_file, release_url, tmp_path_factory):
    """`ofr-export --model dart --download`, from a local server."""
    folder = tmp_path_factory.mktemp("downloaded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("OFR_CACHE_DIR", str(folder / "cache"))
        patch.setattr(download, "DART_URL", release_url)
        patch.setattr(download, "DART_SHA256", download.sha256(dart_file))
        patch.chdir(folder)
        assert main(["export", "--model", "dart", "--download"]) == 0
    return Engine.load(folder / "dart.ofr")


@pytest.fixture(scope="session")
def quick_dart(paper_dart):
    """That engine with one RAFT iteration and any other traits."""

    def make(**traits):
        traits = replace(paper_dart.manifest.traits, flow_iterations=1, **traits)
        return Engine(replace(paper_dart.manifest, traits=traits), paper_dart.graphs)

    return make


@pytest.fixture
def dart_network(dart_file):
    return checkpoint.load(dart_file)
