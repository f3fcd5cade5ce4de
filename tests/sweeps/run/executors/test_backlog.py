import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.errors import SweepError
from sweeps.run.backlog import TRIES, Backlog, Mishap
from sweeps.run.dispatch import Dispatcher
from sweeps.run.resources import WORKER_BYTES, Nodes
from tests.sweeps.run.executors.toys import Span, Toy, failures, spans

GB = 2**30


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    size=st.integers(1, 200),
    guilty=st.sets(st.integers(0, 599), max_size=8),
    mishap=st.sampled_from([Mishap("died"), Mishap("hung", hung=True), Mishap("left", lost=True)]),
)
def test_the_guilty_cells_fail_and_the_others_arrive_once(size, guilty, mishap):
    work, arrived, mishaps = Toy(str), [], 0
    backlog = Backlog(work, spans(3, size), arrived.extend, timeout=None)
    while backlog.waiting:
        attempt = backlog.waiting.popleft()
        if guilty & set(attempt.block.cells):
            mishaps += 1
            backlog.recover(attempt, mishap)
        else:
            arrived += work.run(attempt.block)
    assert sorted(cell for cell, _ in arrived) == list(range(3 * size))
    assert set(failures(dict(arrived))) == guilty & set(range(3 * size))
    assert mishaps <= len(guilty) * TRIES * (math.ceil(math.log(size, 4)) + 1)


def test_the_search_for_a_hang_waits_in_full_only_for_single_cells():
    backlog = Backlog(Toy(str), [Span(range(16))], print, timeout=600)
    waits = []
    for _ in range(3):
        waits.append((attempt := backlog.waiting.pop()).limits.seconds)
        backlog.recover(attempt, Mishap("hung", hung=True))
    assert waits == [600, 1, 600]


def test_without_a_timeout_no_block_has_a_time_limit():
    backlog = Backlog(Toy(str), [Span(range(16))], print, timeout=None)
    backlog.recover(backlog.waiting[0], Mishap("hung", hung=True))
    assert {attempt.limits.seconds for attempt in backlog.waiting} == {math.inf}


def dispatcher(blocks, nodes, commit=print):
    return Dispatcher(Backlog(Toy(str), blocks, commit, None), lambda: Nodes(nodes), workers=None)


def test_workers_that_never_start_stop_the_run_and_fail_no_cell():
    arrived = []
    desk = dispatcher(spans(1), [{"CPU": 1, "memory": GB}], arrived.extend)
    for trial in "abcdef":
        desk.settle()
        desk.offer(trial)
        desk.lost(trial, "No module named 'sweeps'")
    with pytest.raises(SweepError, match=r"do not start.*No module named"):
        desk.settle()
    assert not arrived


def test_a_cluster_without_workers_is_asked_for_some():
    desk = dispatcher(spans(100), [])
    assert 0 < sum(desk.offer(str(trial)) is not None for trial in range(100)) < 100


def test_small_blocks_ask_for_the_same_memory_and_large_ones_for_enough():
    nodes = Nodes([{"CPU": 8, "memory": 16 * GB}, {"CPU": 4, "memory": 32 * GB}])
    assert nodes.request(0, most=GB) == nodes.request(GB, most=GB) == GB + WORKER_BYTES
    assert nodes.request(0, most=9 * GB) == 2 * GB
    assert 9 * GB + WORKER_BYTES <= nodes.request(9 * GB, most=9 * GB) < 12 * GB
    assert nodes.request(99 * GB, most=99 * GB) == 32 * GB
