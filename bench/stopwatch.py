"""Run a command, then print its wall time in seconds and its peak resident memory in bytes.

This is a process of its own because a child's peak memory starts at its parent's, and the
benchmark, with models loaded, is larger than what it measures.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
    seconds = time.perf_counter() - start
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit)
    if status < 0:
        sys.exit(f"killed by signal {-status}")
    sys.exit(status)
