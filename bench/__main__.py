"""Compare onnxq with ONNX Runtime's tools and NNCF, all in one run on this machine."""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from bench import chart, machine, tools, zoo
from bench.errors import BenchError
from bench.models.images import GeneratedImages, Photos
from bench.settings import Settings
from bench.suites import (
    accuracy,
    cost,
    debug,
    htp_operators,
    kernels,
    language,
    large,
    openvino_target,
    programs,
    qnn,
    rknn,
    runtimes,
    samples,
    scaling,
    speech,
    wasm,
    webgpu,
)

ROOT = Path(__file__).resolve().parent.parent
SUITES = {
    "cost": cost,
    "accuracy": accuracy,
    "scaling": scaling,
    "debug": debug,
    "samples": samples,
    "language": language,
    "speech": speech,
    "programs": programs,
    "large": large,
    "openvino": openvino_target,
    "qnn": qnn,
    "rknn": rknn,
    "wasm": wasm,
    "webgpu": webgpu,
    "runtimes": runtimes,
    "kernels": kernels,
    "htp-operators": htp_operators,
}
# These rewrite source files, so they run only when they are named.
DEFAULT_SUITES = [name for name in SUITES if name not in ("kernels", "htp-operators")]


def one_of(known: Collection[str]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return name

    return check


def list_of(known: Collection[str]) -> Callable[[str], list[str]]:
    return lambda text: [one_of(known)(name.strip()) for name in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {n:15}{suite.__doc__}" for n, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "suites",
        nargs="*",
        type=one_of(SUITES),
        metavar="SUITE",
        help="default: all but kernels and htp-operators",
    )
    parser.add_argument(
        "--photos",
        type=Path,
        metavar="DIR",
        help="400 or more photos for the image classifiers, whose accuracy is otherwise skipped",
    )
    parser.add_argument(
        "--yolox",
        type=Path,
        metavar="FILE",
        help="YOLOX-nano for 416 x 416 images, with its raw grid as output; otherwise skipped",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        default=ROOT / "build/bench",
        metavar="DIR",
        help="where models, samples and results are kept (default: build/bench)",
    )
    parser.add_argument(
        "--onnxq",
        type=Path,
        default=ROOT / "build/bin/onnxq",
        metavar="PATH",
        help="the binary to measure (default: build/bin/onnxq)",
    )
    group = parser.add_argument_group("options of the accuracy suite")
    group.add_argument(
        "--models",
        type=list_of(zoo.MODELS),
        default=list(zoo.MODELS),
        metavar="A,B",
        help=f"of {', '.join(zoo.MODELS)} (default: all)",
    )
    group.add_argument(
        "--tools",
        type=list_of(tools.TOOL_NAMES),
        default=tools.DEFAULT_TOOL_NAMES,
        metavar="A,B",
        help=f"of {', '.join(tools.TOOL_NAMES)} (default: {','.join(tools.DEFAULT_TOOL_NAMES)})",
    )
    group.add_argument(
        "--variant",
        action="append",
        default=[],
        metavar="OPTIONS",
        help="also run onnxq with these options, as in --variant='--method mse'; repeatable",
    )
    group.add_argument(
        "--reuse-peers",
        action="store_true",
        help="score the peers' models from an earlier run instead of making them again",
    )
    return parser.parse_args()


def make_settings(arguments: argparse.Namespace) -> Settings:
    binary = arguments.onnxq.resolve()
    selected = {name: tools.find_tool(name, binary) for name in arguments.tools}
    for options in arguments.variant:
        selected[f"onnxq {options}"] = tools.Onnxq(binary, tuple(shlex.split(options)))

    peers_only = arguments.suites == ["accuracy"] and selected.keys() <= tools.PEERS.keys()
    if not peers_only and not binary.is_file():
        raise BenchError(f"{binary} does not exist: run ./dev build, or give --onnxq")
    return Settings(
        onnxq=binary,
        cache=arguments.cache.resolve(),
        images=Photos(arguments.photos) if arguments.photos else GeneratedImages(),
        models=arguments.models,
        tools=selected,
        reuse_peers=arguments.reuse_peers,
        yolox=arguments.yolox,
    )


def run_suites(names: list[str], settings: Settings) -> bool:
    """Print and save each suite's table, and return whether every tool ran."""
    results = settings.cache / "results"
    results.mkdir(parents=True, exist_ok=True)
    description = machine.describe()
    print("; ".join(f"{key}: {value}" for key, value in description.items()))
    succeeded = True
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            table = SUITES[name].run(settings, Path(scratch))
        print(f"\n{table.to_markdown()}", flush=True)
        (results / f"{name}.json").write_text(table.to_json(description))
        if name == "accuracy":
            chart.draw(results / "accuracy.json", results / "accuracy.png")
        succeeded &= not table.failures
    print(f"bench: the results are in {results}", file=sys.stderr)
    return succeeded


def main() -> int:
    arguments = parse_arguments()
    # NNCF's telemetry would spend measured time on the network.
    os.environ["NNCF_CI"] = "1"
    try:
        return 0 if run_suites(arguments.suites or DEFAULT_SUITES, make_settings(arguments)) else 1
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
