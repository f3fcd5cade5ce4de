"""Starts a growing sweep 20 times, and kills it with SIGKILL at a random moment each time.

Each driver is a fork of this process, which saves importing everything 20 times.
"""

import itertools
import os
import random
import signal
import sys
import time

from ssrmodels import GridCV, NuTWSVR
from sweeps.plan import blocks as plan
from sweeps.store import committer
from sweeps.store.folder import Folder
from tests.sweeps.sweeping import run, small, svr

KILLS = 20


def grown(stage):
    methods = {"SVR": svr([1, 4, 16][: 2 + (stage > 12)])}
    if stage > 6:
        methods["twin"] = GridCV(NuTWSVR(), {"nu": [0.1, 0.5]}, scale="target")
    return small(methods=methods, replications=stage + 2)


def drive(stage, out, operations, alarm):
    """Run, and sound the alarm at one of the operations on files. Never end unless killed."""
    counter = itertools.count()

    def watched(operation):
        def call(*arguments):
            if next(counter) == operations:
                os.write(alarm, b"!")
            operation(*arguments)

        return call

    Folder.write, Folder.move = watched(Folder.write), watched(Folder.move)
    plan._LEAST_SECONDS = committer._LEAST_PAUSE = 0
    run(grown(stage), out)
    os.write(alarm, b".")
    signal.pause()


def main(out):
    rng = random.Random(0)
    run(grown(7), f"{out}-warm")
    for stage in range(KILLS):
        operations, (listen, alarm) = rng.randrange(26), os.pipe()
        if (pid := os.fork()) == 0:
            drive(stage, out, operations, alarm)
        os.close(alarm)
        print(os.read(listen, 1).decode(), end="", flush=True)
        time.sleep(rng.uniform(0, 0.004))
        os.kill(pid, signal.SIGKILL)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL


if __name__ == "__main__":
    main(sys.argv[1])
