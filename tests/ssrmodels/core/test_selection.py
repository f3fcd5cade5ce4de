import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssrmodels.core.selection import best, choose, contenders

ERRORS = st.sampled_from(
    [0.0, 1.0, 1 + 4e-7, 1 + 8e-7, 1 + 12e-7, 2.0, -1.0, -1 - 6e-7, -1 - 12e-7, np.inf, np.nan]
)


@given(
    st.lists(st.lists(st.tuples(ERRORS, st.integers(0, 2)), min_size=1, max_size=8), min_size=1, max_size=4)
)
def test_however_cells_are_dealt_into_blocks_the_first_tied_cell_wins(units):
    rows = [(u, c, error, block) for u, cells in enumerate(units) for c, (error, block) in enumerate(cells)]
    unit, cell, error, block = map(np.array, zip(*reversed(rows), strict=True))
    blocks = [np.flatnonzero(block == number) for number in range(3)]
    kept = np.concatenate([own[contenders(unit[own], cell[own], error[own])] for own in blocks])

    expected = []
    for cells in units:
        errors = [np.inf if np.isnan(error) else error for error, _ in cells]
        expected.append(next(c for c, e in enumerate(errors) if e <= min(errors) + 1e-6 * abs(min(errors))))
    assert cell[kept[choose(unit[kept], cell[kept], error[kept])]].tolist() == expected
    assert [best(np.array([error for error, _ in cells])) for cells in units] == expected
