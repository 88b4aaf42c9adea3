"""The `.ofr` file: a zip of a versioned manifest and one ONNX graph for each stage."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from ofr_sdk.engine.manifest import FORMAT_VERSION, Manifest
from ofr_sdk.errors import EngineError
from ofr_sdk.files import replacing

SHIPPED = Path(__file__).parents[1] / "shipped"
DEFAULT = "dart"
MAX_BYTES = 2**31  # ONNX cannot hold a larger graph in one file


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.ofr"))


@dataclass(eq=False)
class Engine:
    """A manifest and its serialised graphs, by stage."""

    manifest: Manifest
    graphs: dict[str, bytes]
    name: str = "engine"

    @classmethod
    def load(cls, source: Engine | str | os.PathLike[str] | None = None) -> Engine:
        """Open a `.ofr` path or a shipped name; with neither, the default engine.

        Raises EngineError if it is missing, damaged or from a newer release.
        """
        if isinstance(source, Engine):
            return source
        source = DEFAULT if source is None else source
        path = SHIPPED / f"{source}.ofr" if source in shipped_names() else Path(source)
        if not path.is_file():
            raise EngineError(
                f"{source}: no such engine file; the shipped ones are {', '.join(shipped_names())}"
            )
        try:
            return cls._read(path, str(source))
        except (
            AttributeError,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise EngineError(
                f"{source}: damaged, or not an engine ({error}); make one with ofr-export"
            ) from error

    @classmethod
    def _read(cls, path: Path, name: str) -> Engine:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise EngineError(f"{name}: unpacks to more than the 2 GiB an engine may hold")
            data = json.loads(archive.read("manifest.json"))
            if data["format_version"] > FORMAT_VERSION:
                raise EngineError(
                    f"{name}: engine format {data['format_version']} is newer than this release "
                    f"reads ({FORMAT_VERSION}); upgrade ofr-sdk"
                )
            manifest = Manifest.from_dict(data)
            graphs = {stage: archive.read(f"{stage}.onnx") for stage in manifest.stages}
        return cls(manifest, graphs, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole or not at all. Equal engines give equal bytes."""
        with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
            for member, content in self._members().items():
                archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)

    @cached_property
    def sha256(self) -> str:
        """A hash of the manifest and the graphs."""
        return hashlib.sha256(b"".join(self._members().values())).hexdigest()

    def _members(self) -> dict[str, bytes]:
        manifest = json.dumps(asdict(self.manifest), indent=1).encode()
        return {"manifest.json": manifest} | {f"{s}.onnx": g for s, g in self.graphs.items()}
