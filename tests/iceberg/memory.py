"""The peak memory of a command that ends by itself."""

import sys
from typing import NamedTuple

import yaml

from support.process import Run, Status, Tenon
from support.specs import Spec

MIB = 2**20
PRINT_PEAK_KIB = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print("peak", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""
"""Linux counts the memory of the process that forks into the peak, so that must be a small one."""


class Measured(NamedTuple):
    run: Run
    peak: int


def measured(tenon: Tenon, command: str, spec: Spec, *options: str, status: Status = 0) -> Measured:
    path = tenon.write("pipeline.yaml", yaml.safe_dump(spec, sort_keys=False))
    argv = tenon.binary, command, path, *options
    run = tenon.spawn(sys.executable, "-c", PRINT_PEAK_KIB, *argv).finish(status)
    return Measured(run, run.number(r"^peak (\d+)$") * 1024)
