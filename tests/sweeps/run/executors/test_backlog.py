import math

from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.run.backlog import TRIES, Backlog, Crash
from tests.sweeps.run.executors.toys import Span, Toy, failures, spans, taking


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    size=st.integers(1, 200),
    guilty=st.sets(st.integers(0, 599), max_size=8),
    crash=st.sampled_from([Crash("died"), Crash("hung", hung=True), Crash("left", lost=True)]),
)
def test_the_guilty_cells_fail_and_the_others_arrive_once(size, guilty, crash):
    work, arrived, crashes = Toy(str), [], 0
    backlog = Backlog(work, taking(spans(3, size)), arrived.extend, timeout=None)
    while attempt := backlog.next(1):
        if guilty & set(attempt.block.cells):
            crashes += 1
            backlog.settle(attempt, crash)
        else:
            arrived += work.run(attempt.block)
    assert sorted(cell for cell, _ in arrived) == list(range(3 * size))
    assert set(failures(dict(arrived))) == guilty & set(range(3 * size))
    assert crashes <= len(guilty) * TRIES * (math.ceil(math.log(size, 4)) + 1)


def test_the_search_for_a_hang_waits_in_full_only_for_single_cells():
    backlog = Backlog(Toy(str), taking([Span(range(16))]), print, timeout=600)
    waits = []
    while attempt := backlog.next(1):
        waits.append(attempt.limits.seconds)
        backlog.settle(attempt, Crash("hung", hung=True))
    assert waits == [600] + [1] * 4 + [600] * 16


def test_without_a_timeout_no_block_has_a_time_limit():
    backlog = Backlog(Toy(str), taking([Span(range(16))]), print, timeout=None)
    backlog.settle(backlog.next(1), Crash("hung", hung=True))
    assert {attempt.limits.seconds for attempt in iter(lambda: backlog.next(1), None)} == {math.inf}
