"""A file of samples, with their lab values from a second file, matched by id."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import pandas as pd
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.readers.formats import open_table
from sweeps.readers.table import ReadOptions, Table, fold, name_key, some


def open_samples(
    path: str | PathLike[str],
    targets: Sequence[str],
    options: ReadOptions,
    lab: str | PathLike[str] | None = None,
    id: str | None = None,
    also: Sequence[str] = (),
) -> Table:
    """A row for each sample of the file, with the `targets` from the file `lab` if one is given.

    The lab's other columns are known only for measured samples, so only those in `also` come along.
    `id` names the column to join on, in either file. Without it, that is the one whose values the files share.
    """
    if lab is None:
        return open_table(path, options, targets)
    own = replace(options, sheet=None, header=None, separator=None, transpose=None)
    values = open_table(lab, own, targets)
    table = _open_beside(path, options, values)
    wanted = [name for name in targets if values.lookup(name) or not table.lookup(name)]
    return _join(table, values, values.find_all(wanted or targets), id, also)


def _open_beside(path: str | PathLike[str], options: ReadOptions, lab: Table) -> Table:
    """The file's table, transposed if it is the header that holds the lab's ids."""
    if options.transpose is not None:
        return open_table(path, options)
    table = None
    try:
        table = open_table(path, options)
        names = set(map(_loose, table.names))
        if all(len(names.intersection(map(_loose, _ids(lab, n)))) < 2 for n in _candidates(lab)):
            return table
    except SweepError as error:
        refusal = error
    with suppress(SweepError):
        turned = open_table(path, replace(options, transpose=True))
        if _overlap(turned, lab) > (0 if table is None else _overlap(table, lab)):
            return turned
    if table is None:
        raise refusal
    return table


@dataclass(frozen=True)
class _Match:
    """Two columns of ids, and for each sample the id that it has in the lab's file, or NaN."""

    column: str
    lab_column: str
    ids: pd.Series

    @property
    def count(self) -> int:
        return self.ids.nunique()


def _overlap(table: Table, lab: Table) -> float:
    """The largest share of a column's ids that the lab's file has too."""
    shares = (match.count / _ids(table, match.column).nunique() for match in _matches(table, lab, None))
    return max(shares, default=0)


def _matches(table: Table, lab: Table, id: str | None) -> list[_Match]:
    """The pairs of columns that share ids, the best first."""
    ours, theirs = table.lookup(id) if id else None, lab.lookup(id) if id else None
    if id and not (ours or theirs):
        table.find(id)
    ours = ours or table.id
    matches = []
    lab_columns = [theirs] if theirs else _candidates(lab)
    for column in [ours] if ours else _candidates(table):
        for other in lab_columns:
            # Any two columns of row numbers match, so numbers count only where something says that they are ids.
            are_named = ours or theirs or (name_key(column) == name_key(other) and column != "column 1")
            if are_named or not (table.is_numeric(column) or lab.is_numeric(other)):
                matches.append(_Match(column, other, _spelled_as(_ids(table, column), _ids(lab, other))))
    return sorted((match for match in matches if match.count), key=lambda match: -match.count)


def _candidates(table: Table) -> list[str]:
    """Columns of words or whole numbers, which may be ids."""
    heads = {
        name: table.columns[name][:20].to_pylist() for name in table.names if name not in table.uncomputed
    }
    measured = re.compile(r"-?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")
    return [name for name, head in heads.items() if not any(measured.fullmatch(str(cell)) for cell in head)][
        :20
    ]


def _ids(table: Table, name: str) -> pd.Series:
    return table.words(name, as_categories=True).dropna()


def _loose(id: str) -> str:
    """An id without what spreadsheets and typists change: letter case, spacing, 007 for 7, and 7.0."""
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", fold(id))


def _spelled_as(ids: pd.Series, others: pd.Series) -> pd.Series:
    """Each id as the others spell it: exactly, or else loosely, where that cannot mean another."""
    exact = set(others)
    spare = pd.Series(sorted(exact - set(ids)), dtype="str")
    loose = spare.set_axis(spare.map(_loose))
    loose = loose[~loose.index.duplicated(keep=False)].to_dict()
    return ids.map({id: id if id in exact else loose.get(_loose(id)) for id in ids.unique()}).dropna()


def _join(table: Table, lab: Table, targets: list[str], id: str | None, also: Sequence[str]) -> Table:
    matches = [match for match in _matches(table, lab, id) if match.lab_column not in targets]
    if not matches:
        likely = ((t, t.id or min(_candidates(t) or t.names, key=t.is_numeric)) for t in (table, lab))
        starts = (f"{t.source} has {some([*t.verbatim(name)[:3]])} in {name!r}" for t, name in likely)
        raise SweepError(
            f"{table.source} and {lab.source} share no ids: {', and '.join(starts)}. Spell the ids alike, and "
            "name their column with --id."
        )
    match, lab_ids = matches[0], _ids(lab, matches[0].lab_column)
    for rival in matches[1:]:
        _refuse_doubt(table, lab, match, rival)

    columns, declared = dict(table.columns), set(table.declared)
    measured = np.zeros(len(lab), dtype=bool)
    extra = [found for name in also if not table.lookup(name) and (found := lab.lookup(name))]
    for name in dict.fromkeys([*targets, *extra]):
        values = pd.Series(lab.numbers(name) if name in targets else lab.values(name))
        measured |= values.notna().to_numpy() & (name in targets)
        joined = match.ids.map(_by_id(lab, name, values, lab_ids)).reindex(range(len(table)))
        if own := table.lookup(name):
            joined = _merged(table, own, joined, lab.source)
        is_text = values.dtype.kind != "f"
        columns[own or name] = pa.array(joined.astype("str" if is_text else float), from_pandas=True)
        if is_text:
            columns[name] = pa.array([*joined.fillna("")], pa.large_string())
            declared.add(name)

    matched = lab_ids.isin(match.ids).reindex(range(len(lab)), fill_value=False).to_numpy()
    lost = [lab_ids.get(row, f"{lab.unit} {lab.lines[row]}") for row in np.flatnonzero(measured & ~matched)]
    unmeasured = _ids(table, match.column).drop(match.ids.index)
    on = match.column if match.column == match.lab_column else f"{match.column} = {match.lab_column}"
    notes = [f"{some(targets)} from {lab.source}, joined on {on}: {match.count:,} ids match"]
    notes += [f"{lab.source}: {note}" for note in lab.notes]
    # A lab value that is lost costs more than a sample without one, which the predictions list anyway.
    unmatched = (lab.source, "left out", lost, 1000), (table.source, "unlabelled", [*unmeasured], 30)
    for where, fate, ids, most in unmatched:
        if ids:
            notes.append(
                f"unmatched ids, only in {where}, and so {fate}: {some([*dict.fromkeys(ids)], most)}"
            )
    notes = [*table.notes, *notes]
    return replace(table, columns=columns, declared=frozenset(declared), notes=tuple(notes), id=match.column)


def _refuse_doubt(table: Table, lab: Table, match: _Match, rival: _Match) -> None:
    """Stop if a second pair of columns matches about as well, but gives some sample another row of the lab's."""
    if rival.count * 4 <= match.count:
        return
    ours, theirs = (
        pd.merge(
            each.ids.rename("id").reset_index(),
            _ids(lab, each.lab_column).rename("id").reset_index(),
            on="id",
        )
        .drop(columns="id")
        .set_axis(["row", "lab"], axis=1)
        for each in (match, rival)
    )
    # Each pairing that the rival has a say in must be one of its own.
    judged = ours[ours.row.isin(theirs.row) | ours.lab.isin(theirs.lab)]
    if len(judged.merge(theirs)) < len(judged):
        raise SweepError(
            f"{table.source} and {lab.source} could be joined on {match.lab_column!r} or on "
            f"{rival.lab_column!r}, with different results. Say which with --id, and give it one name in both files."
        )


def _by_id(lab: Table, name: str, values: pd.Series, ids: pd.Series) -> pd.Series:
    """The one value that the lab gives for each id."""
    given = pd.DataFrame({"id": ids, "value": values}).dropna().drop_duplicates()
    if len(again := given[given.id.duplicated()]):
        raise SweepError(
            f"{lab.place(again.index[0], name)}: a second, different value for {some([*again.id.unique()])}. "
            "Keep one for each id, such as their mean."
        )
    return given.set_index("id").value


def _merged(table: Table, name: str, joined: pd.Series, source: str) -> pd.Series:
    """The lab's values, and the file's own where the lab has none."""
    own = pd.Series(table.numbers(name))
    if (differ := np.flatnonzero(own.notna() & joined.notna() & (own != joined))).size:
        row = differ[0]
        raise SweepError(
            f"{table.place(row, name)} has {own[row]:g}, but {source} has {joined[row]:g}. Correct one of them."
        )
    return joined.fillna(own)
