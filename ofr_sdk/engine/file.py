"""The `.ofr` file: a zip of a versioned manifest and one ONNX graph for each stage."""

from __future__ import annotations

import hashlib
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ofr_sdk.engine import formats, validation
from ofr_sdk.engine.manifest import Manifest
from ofr_sdk.errors import EngineError
from ofr_sdk.files import replacing

SHIPPED = Path(__file__).parents[1] / "shipped"
DEFAULT = "dart"
MANIFEST = "manifest.json"
MIB = 2**20
MAX_MANIFEST_BYTES = MIB
MAX_BYTES = 512 * MIB
"""Of the file, and of all that it unpacks to. A paper-size engine is about a tenth of this."""


def shipped_names() -> list[str]:
    """The shipped engines. Each also answers to NAME.fp16 and NAME.fp32, which fix its form."""
    return sorted(path.stem for path in SHIPPED.glob("*.ofr") if "." not in path.stem)


@dataclass(eq=False)
class Engine:
    """A manifest and its serialised graphs, by stage."""

    manifest: Manifest
    graphs: dict[str, bytes]
    name: str = "engine"
    _stored_manifest: bytes | None = field(default=None, init=False, repr=False)
    _half_form: Path | None = field(default=None, init=False, repr=False)

    @classmethod
    def load(cls, source: Engine | str | os.PathLike[str] | None = None) -> Engine:
        """Open a `.ofr` path or a shipped name; with neither, the default engine.

        Raises EngineError if it is missing, damaged, too large or from a newer release.
        """
        if isinstance(source, Engine):
            return source
        source = DEFAULT if source is None else source
        shipped = {
            name + form: SHIPPED / f"{name}{form.replace('.fp32', '')}.ofr"
            for name in shipped_names()
            for form in ("", ".fp16", ".fp32")
        }
        path = shipped.get(source, Path(source)) if isinstance(source, str) else Path(source)
        if not os.path.isfile(path):  # noqa: PTH113, since Path's raises for a name that is too long
            raise EngineError(
                f"{source}: no such engine file; the shipped ones are {', '.join(shipped_names())}"
            )
        engine = cls._opened(path, str(source))
        if source in shipped_names():
            engine._half_form = shipped[f"{source}.fp16"]
        return engine

    def for_gpu(self) -> Engine:
        """The form that a GPU runs: FP16 for a shipped engine that was asked for by its name."""
        return Engine.load(self._half_form.stem) if self._half_form else self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole or not at all. Equal engines give equal bytes."""
        with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
            for member, content in self._members().items():
                archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)

    @cached_property
    def sha256(self) -> str:
        """A hash of the manifest and the graphs as they are stored, so no release changes it."""
        return hashlib.sha256(b"".join(self._members().values())).hexdigest()

    @classmethod
    def _opened(cls, path: Path, name: str) -> Engine:
        try:
            return cls._read(path, name)
        except formats.NewerFormat as error:
            raise EngineError(f"{name}: {error}; upgrade ofr-sdk") from error
        except (
            EOFError,
            OSError,
            RuntimeError,  # an encrypted member, or a feature of zip that Python lacks
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = " ".join(str(error).split())
            raise EngineError(
                f"{name}: damaged, or not an engine ({cause}); make one with ofr-export"
            ) from error

    @classmethod
    def _read(cls, path: Path, name: str) -> Engine:
        too_large = ValueError(f"it holds more than the {MAX_BYTES // MIB} MiB that an engine may")
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise too_large
            stored = _member(archive, MANIFEST, MAX_MANIFEST_BYTES)
            manifest, digests = formats.parsed(stored)
            validation.check_manifest(manifest)
            graphs = {s: _member(archive, f"{s}.onnx", MAX_BYTES) for s in manifest.every_stage}
        engine = cls(manifest, graphs, name)
        engine._stored_manifest = stored
        for stage, digest in engine._digests().items():
            if digests is not None and digests.get(stage) != digest:
                raise ValueError(f"stage {stage} is not the graph that its manifest names")
            if path.parent != SHIPPED:  # those are checked by tests, which spares importing onnx
                validation.check_graph(stage, manifest.every_stage[stage], graphs[stage])
        return engine

    def _digests(self) -> dict[str, str]:
        return {stage: hashlib.sha256(graph).hexdigest() for stage, graph in self.graphs.items()}

    def _members(self) -> dict[str, bytes]:
        manifest = self._stored_manifest or formats.written(self.manifest, self._digests())
        return {MANIFEST: manifest} | {
            f"{s}.onnx": self.graphs[s] for s in self.manifest.every_stage
        }


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    """A member's bytes, in no more memory than its stated size, whatever it really inflates to."""
    if name not in archive.namelist():
        raise ValueError(f"it holds no {name}")
    member = archive.getinfo(name)
    if member.file_size > limit:
        raise ValueError(f"its {name} is larger than {limit // MIB} MiB")
    # Python inflates the other methods with no bound.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {name} is packed by a method other than deflate")
    with archive.open(member) as stream:
        return stream.read(member.file_size)
