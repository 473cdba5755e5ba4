"""Run us and the peers side by side, and print ratios with the quality that each reached."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import Options, report

AGAINST_PEERS = ("als", "top_k", "similarity", "sampled", "explicit", "paths", "dataframe", "whole_run")
ON_REQUEST = ("quality", "models", "interfaces", "scale")
"""These have no peer, and print their own tables."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(AGAINST_PEERS)}; also {', '.join(ON_REQUEST)}")
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the folder with shapes.py and data/")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "recsys-spark-benchmarks"))
    parser.add_argument("--shapes", nargs="+", default=Options.shapes, choices=Options.shapes)
    parser.add_argument("--share", type=float, default=1.0, help="of each shape's users, for a quick look")
    arguments = parser.parse_args()
    options = Options(arguments.shared.resolve(), arguments.work.resolve(), tuple(arguments.shapes), arguments.share)
    names = arguments.names or AGAINST_PEERS
    if set(names) & set(AGAINST_PEERS):
        print(
            "| Work | Data | Peer | Ours, s | Peer, s | Ratio | Quality, ours / peer |\n" + "|---" * 7 + "|", flush=True
        )
    for name in names:
        # A process each, so that none inherits another's JVM or thread pools.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(report, name, options).result()


if __name__ == "__main__":
    main()
