"""ONNX Runtime's real CUDA provider, on CUDA libraries that do nothing but count.

It shows that a graph loads, where each node is placed, and what a run asks of the GPU. It computes
nothing. The libraries must be found first, so `survey` runs this file in a process of its own.
"""

import ctypes
import json
import logging
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort

PROVIDER = Path(ort.__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
COUNTS = ("launches", "transfers", "waits", "bytes_held")
SCAN_LAUNCHES = 4


def build(folder):
    """One library under every name. A function that empty_cuda.c lacks just returns success."""
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", PROVIDER], text=True)
    versions = defaultdict(set, {"libcurand.so.10": set()})
    for name, library in re.findall(r" (_*cu\w+)(?:@(\S+))?", symbols):
        versions[library or "libcuda.so.1"].add(name)
    # It opens cuDNN itself, so those names are only strings.
    looked_up = re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", PROVIDER.read_bytes())
    versions["libcudnn.so.9"] = {"counts", *(name.decode() for name in looked_up)}
    names = set().union(*versions.values()) - {"counts"}
    weak = (f"__attribute__((weak)) long {name}() {{ return 0; }}\n" for name in names)
    (folder / "rest.c").write_text("".join(weak))
    nodes = (f"{lib} {{ {''.join(f'{n};' for n in each)} }};\n" for lib, each in versions.items())
    (folder / "versions").write_text("".join(nodes))
    sources = Path(__file__).with_suffix(".c"), "rest.c", "-Wl,--version-script=versions"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "empty.so", *sources], cwd=folder, check=True)
    for library in versions:
        (folder / library).symlink_to("empty.so")
    return folder


def survey(libraries, engine, size, shrink=False):
    """For each stage: what one run counts, and the warnings that loading it gave."""
    done = subprocess.run(
        [sys.executable, "-P", __file__, json.dumps([str(engine), size, shrink])],
        env=os.environ | {"LD_LIBRARY_PATH": str(libraries)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr[-3000:]
    return json.loads(done.stdout)


def _slots(specs):
    arrays = {name: np.empty(spec.shape, spec.dtype) for name, spec in specs.items()}
    return {
        name: SimpleNamespace(shape=a.shape, dtype=a.dtype, address=a.ctypes.data, array=a)
        for name, a in arrays.items()
    }


def _main(source, size, shrink):
    from ofr_sdk.backends.cuda import provider
    from ofr_sdk.backends.cuda.parts import divide
    from ofr_sdk.engine import Engine

    library = ctypes.CDLL("libcudart.so.13")
    counts = np.frombuffer((ctypes.c_long * len(COUNTS)).in_dll(library, "counts"), np.int64)
    provider.call = lambda *arguments: library.cudaStreamSynchronize()
    engine, size, results, sessions = Engine.load(source).for_gpu(), tuple(size), {}, []
    for stage in engine.manifest.stages:
        division, warnings = divide(engine, stage, size, at_scans=True), []
        provider.log.filters = [lambda record, seen=warnings: seen.append(record.getMessage())]
        total = np.zeros_like(counts)
        for part in division.parts:
            sessions.append(provider.Session(part, 0, stream=0x100, shrink=shrink))
            spec, held = part.specs[size], counts[-1]
            enqueue = sessions[-1].shaped(spec)
            for _ in range(2):  # the first run sets things up
                before = counts.copy()
                enqueue(_slots(spec.inputs), _slots(spec.outputs))
            before[-1] = held
            total += counts - before
        total[0] += SCAN_LAUNCHES * (len(division.steps) - len(division.parts))
        results[stage] = dict(zip(COUNTS, total.tolist(), strict=True), warnings=warnings)
    print(json.dumps(results), flush=True)


if __name__ == "__main__":
    logging.basicConfig()
    _main(*json.loads(sys.argv[1]))
