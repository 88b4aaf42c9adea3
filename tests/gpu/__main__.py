"""The GPU tests and the GPU benchmark: python tests/gpu

It runs from a bare checkout, and needs only torch, cuda-python, OpenCV, NumPy, msgspec and
safetensors. The steps for a back end whose library is not installed are skipped.
"""

import argparse
import json
import os
import sys
import tempfile
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python tests/gpu", description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", metavar="TEXT", help="only steps whose name holds this")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="run every step at a tiny size on the CPU, with a stand-in for the GPU",
    )
    return parser.parse_args()


def rehearsal(stack):
    from support.stand_in_driver import StandInDriver
    from support.stand_in_torch import stand_in_torch

    driver = stack.enter_context(StandInDriver().installed())
    stack.enter_context(stand_in_torch(driver))
    with suppress(ImportError):  # as on a bare machine
        from support.stand_in_libraries import StandInLibraries

        stack.enter_context(StandInLibraries(driver).installed())


def main():
    args = parse_arguments()
    if args.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
    sys.path[:0] = [str(ROOT), str(ROOT / "tests")]
    import ofr_sdk

    ofr_sdk.__path__.append(str(ROOT))  # what installing does for export, plugins and training
    import benchmarks
    import checks
    import torch

    from ofr_sdk.backends.diagnosis import describe_gpu

    with ExitStack() as stack:
        # An empty cache, so that every runner checks itself.
        os.environ["OFR_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        if args.rehearse:
            rehearsal(stack)
        elif not torch.cuda.is_available():
            sys.exit("torch finds no GPU; --rehearse runs the same steps on the CPU")
        results = {
            "device": describe_gpu(0),
            "torch": torch.__version__,
            "rehearsal": args.rehearse,
        }
        print(*(f"{key}: {value}" for key, value in results.items()), sep="\n")
        failures = 0
        for name, step in (checks.steps() | benchmarks.steps()).items():
            if args.k not in name:
                continue
            try:
                figures = step(args.rehearse)
                results[name] = "rehearsed" if args.rehearse else figures or "passed"
            except checks.NotInstalled as reason:
                results[name] = f"skipped: {reason}"
            except Exception:  # time on a GPU is too dear to stop at the first fault
                results[name] = "FAILED\n" + traceback.format_exc()
                failures += 1
            print(f"{name}: {results[name]}", flush=True)
            torch.cuda.empty_cache()
            if args.json:
                args.json.write_text(json.dumps(results, indent=1))
    sys.exit(f"{failures} failed" if failures else 0)


if __name__ == "__main__":
    main()
