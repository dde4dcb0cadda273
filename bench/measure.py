"""Runs one command and prints its wall seconds, CPU seconds and peak bytes.

Linux counts the memory of the forking process into a child's peak. So the command is forked from
this file run as a script, which is small, and not from the runner, which holds data.
"""

import os
import sys
import time


def main(command: list[str]) -> None:
    start = time.perf_counter()
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        os.execvp(command[0], command)
    _, status, usage = os.wait4(pid, 0)
    wall = time.perf_counter() - start
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if code := os.waitstatus_to_exitcode(status):
        sys.exit(f"exit status {code}")
    print(wall, usage.ru_utime + usage.ru_stime, peak)


if __name__ == "__main__":
    main(sys.argv[1:])
