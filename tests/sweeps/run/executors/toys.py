"""Work whose cells are numbers, and whose outcomes say what became of each."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from sweeps.run.executors import Executor


@dataclass(frozen=True)
class Span:
    cells: range
    seconds: float = 0.001
    memory: int = 0

    @property
    def config(self):
        return {"first": self.cells[0], "kind": "span"}

    def split(self):
        step = -(-len(self.cells) // 4)
        parts = [self.cells[start : start + step] for start in range(0, len(self.cells), step)]
        return [Span(part) for part in parts] if len(self.cells) > 1 else []


@dataclass(frozen=True)
class Failed:
    error: str


class Values(list):
    @property
    def report(self):
        return {"cells": len(self)}


@dataclass(frozen=True)
class Toy:
    compute: Callable[[int], object]
    script: str | None = None
    files: tuple[str, ...] = ()

    def run(self, block):
        return Values((cell, self.compute(cell)) for cell in block.cells)

    def fail(self, block, error):
        return Values((cell, Failed(error)) for cell in block.cells)


def spans(count, size=1, **options):
    return [Span(range(n * size, (n + 1) * size), **options) for n in range(count)]


def taking(blocks):
    left = iter(blocks)
    return lambda cores: next(left, None)


def execute(work, blocks, commit, executor="ray", **options):
    with Executor(executor, **options) as running:
        running.run(work, taking(blocks), commit, sum(block.seconds for block in blocks))


def outcomes(compute, blocks, **options):
    """By cell. Each cell must have arrived exactly once."""
    arrived = []
    execute(Toy(compute), blocks, arrived.extend, **options)
    assert sorted(cell for cell, _ in arrived) == sorted(cell for block in blocks for cell in block.cells)
    return dict(arrived)


def failures(found):
    return {cell: value.error for cell, value in found.items() if isinstance(value, Failed)}


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def hang_holding_the_interpreter():
    re.match("(a+)+$", "a" * 99 + "b")


def first_time(mark):
    """True for the first caller in any process."""
    try:
        os.mkdir(mark)
    except FileExistsError:
        return False
    return True


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
