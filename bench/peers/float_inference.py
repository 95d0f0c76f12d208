"""Plain inference on every sample: the floor under any calibration."""

import argparse
from pathlib import Path

from bench.entry import sample_files
from bench.inference import core_count, open_session, run_samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "samples"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sample-per-core", action="store_true", help="or all cores on each")
    arguments = parser.parse_args()

    workers, threads = (core_count(), 1) if arguments.sample_per_core else (1, core_count())
    run_samples(open_session(arguments.model, threads), sample_files(arguments.samples), workers)


if __name__ == "__main__":
    main()
