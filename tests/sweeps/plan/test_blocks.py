from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssrmodels import SVR, GridCV
from sweeps import Sample, powers_of_two
from sweeps.plan.blocks import Clock, Schedule, missing_parts
from sweeps.plan.definition import define
from tests.sweeps.sweeping import Shifted, sine, small, svr


def large(rng):
    X = rng.normal(size=(3000, 4))
    return Sample(X, X[:, 0], X[:50], X[:50, 0])


def blocks_of(definition, cores, done=None):
    done = np.zeros(definition.layout.n_cells, dtype=bool) if done is None else done
    schedule = Schedule(definition, missing_parts(definition, done), Clock(definition))
    blocks = []
    while block := schedule.take(cores):
        blocks.append(block)
        # Each block ends as the one that many cores later starts.
        for part in blocks[-cores].parts if len(blocks) >= cores else ():
            schedule.arrived(part.dataset, part.method, part.n_cells, None)
    return blocks


def cells_of(blocks):
    parts = [part for block in blocks for part in block.parts]
    return Counter(
        (p.dataset, p.method, int(r), int(c)) for p in parts for r in p.replications for c in p.cells
    )


@cache
def mixed():
    return define(small(data={"sine": sine, "large": large}, methods={"SVR": svr(), "mean": Shifted()}))


@settings(max_examples=25)
@given(st.integers(1, 64), st.floats(0, 1), st.integers(0, 99))
def test_blocks_cover_each_missing_cell_once_and_so_do_their_pieces(cores, share, seed):
    definition = mixed()
    done = np.random.default_rng(seed).random(definition.layout.n_cells) < share
    lacking = {(d, m): np.argwhere(~definition.layout.view(done, d, m)) for d in (0, 1) for m in (0, 1)}
    missing = Counter((*pair, *cell) for pair, cells in lacking.items() for cell in cells.tolist())
    blocks = blocks_of(definition, cores, done)
    assert cells_of(blocks) == missing
    while any(block.n_cells > 1 for block in blocks):
        blocks = [piece for block in blocks for piece in block.split() or [block]]
        assert cells_of(blocks) == missing
    assert not any(block.split() for block in blocks)


def test_many_small_replications_share_a_trial():
    blocks = blocks_of(define(small(methods={"one fit": SVR()}, replications=20_000)), cores=8)
    seconds = [block.seconds for block in blocks]
    assert 8 * 4 <= len(blocks) <= 400
    assert max(seconds) < 2 * np.median(seconds)


def test_one_large_replication_is_spread_and_paths_are_cut_only_to_fill_idle_cores():
    search = GridCV(SVR(), {"C": powers_of_two(-3, 8), "sigma2": powers_of_two(-3, 4)})
    definition = define(small(data={"large": large}, methods={"SVR": search}, replications=1, folds=10))
    blocks = blocks_of(definition, cores=8)
    assert len(blocks) >= 8
    for block in blocks[:4]:
        C, width = definition.methods[0].grid.positions(block.parts[0].cells)
        assert (len(set(C)), len(set(width))) == (12, 1)
    first = definition.methods[0].grid.positions(blocks[0].parts[0].cells)[1][0]
    assert definition.methods[0].grid.axes[1].values[first] == 2**-3, "the narrowest kernel is the slowest"


def test_ten_million_cells_make_few_blocks_of_bounded_size():
    search = GridCV(SVR(), {"C": np.geomspace(1, 9, 100), "sigma2": np.geomspace(1, 9, 10)})
    blocks = blocks_of(define(small(methods={"SVR": search}, replications=10_000)), cores=2)
    assert sum(block.n_cells for block in blocks) == 10_000_000
    assert len(blocks) <= 5_000
    assert max(block.n_cells for block in blocks) <= 125_000


def test_an_unfinished_run_has_every_method_on_its_first_replications():
    blocks = blocks_of(define(small(methods={"a": svr(), "b": svr()}, replications=5_000)), cores=2)
    half = cells_of(blocks[: len(blocks) // 2])
    first, second = ({r for _, m, r, _ in half if m == method} for method in (0, 1))
    assert len(first & second) > 0.8 * len(first | second)


def test_one_large_replication_fills_more_cores_than_it_has_kernel_widths():
    search = GridCV(SVR(), {"C": powers_of_two(-3, 8), "sigma2": [1, 2]})
    definition = define(small(data={"large": large}, methods={"SVR": search}, replications=1, folds=10))
    assert len(blocks_of(definition, cores=8)) >= 8


def test_blocks_and_the_time_left_follow_the_measured_times():
    definition = define(small(replications=400))
    missing = missing_parts(definition, np.zeros(definition.layout.n_cells, dtype=bool))
    schedule = Schedule(definition, missing, Clock(definition), wary=True)
    first = schedule.take(2)
    assert (first.n_cells, schedule.time_left()) == (6, None)
    schedule.arrived(0, 0, 6, 3.0)  # Hundreds of times its estimate.
    assert schedule.time_left() == pytest.approx(399 * 3.0 / 2)
    assert schedule.take(2).n_cells == 3 * 6


def test_the_time_left_is_known_early_though_a_method_is_far_cheaper_than_the_rest():
    data = {f"sine{n}": sine for n in range(20)}
    definition = define(small(data=data, methods={"SVR": svr(), "mean": Shifted()}))
    missing = missing_parts(definition, np.zeros(definition.layout.n_cells, dtype=bool))
    schedule = Schedule(definition, missing, Clock(definition), wary=True)
    for _ in range(2):
        for part in schedule.take(1).parts:
            schedule.arrived(part.dataset, part.method, part.n_cells, 1.0)
    assert schedule.time_left() > 0


def test_trials_grow_with_the_cluster():
    search = GridCV(SVR(), {"C": np.geomspace(1, 9, 100), "sigma2": np.geomspace(1, 9, 10)})
    definition = define(small(methods={"SVR": search}, replications=100_000))
    clock = Clock(definition)
    clock.add(0, 0, 1000, 5.0)
    missing = missing_parts(definition, np.zeros(definition.layout.n_cells, dtype=bool))
    assert Schedule(definition, missing, clock).take(2000).seconds >= 2000 / 25
