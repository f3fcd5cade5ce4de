"""Opening one folder, or several as one. A name that two of them share must mean the same in both."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ssrmodels.core.selection import TIE
from sweeps.errors import SweepError
from sweeps.store import Manifest, Store
from sweeps.store.digest import differing, digest
from sweeps.store.folder import Location
from sweeps.store.schema import column_of
from sweeps.summary.printing.labels import Labels
from sweeps.summary.view import UNIT, FolderPart, ResultsView, in_order


def open_view(locations: Sequence[Location]) -> ResultsView:
    if not locations:
        raise SweepError("Name at least one results folder.")
    views = [_opened(Store(location)) for location in locations]
    view = views[0]
    for other in views[1:]:
        view = _joined(view, other)
    return view


def _opened(store: Store) -> ResultsView:
    manifest = store.manifest
    datasets, methods = manifest["datasets"], manifest["methods"]
    planned = {
        (name, method): entry["replications"] for name, entry in datasets.items() for method in methods
    }
    selected = in_order(store.read("selected").to_pandas(), manifest)
    return ResultsView(
        (FolderPart(store, planned),), manifest, selected, selected, Labels(manifest["labels"])
    )


def _joined(view: ResultsView, other: ResultsView) -> ResultsView:
    """Where both have a method on a data set, the one with more replications of it supplies them."""
    (part,) = other.parts
    for earlier in view.parts:
        _check_samples(earlier, part)
        _check_definitions(earlier.store, part.store)
    manifest, theirs = deepcopy(view.manifest), deepcopy(other.manifest)
    renamed = _share_columns(manifest, theirs)
    shared = [name for name in manifest["metrics"] if name in theirs["metrics"]]
    ours, again = (each.selected.set_index(UNIT)[shared] for each in (view, other))
    both = ours.index.intersection(again.index)
    same = np.isclose(ours.loc[both], again.loc[both], rtol=100 * TIE, atol=1e-12, equal_nan=True)
    for row, column in np.argwhere(~same)[:1]:
        dataset, method, _ = both[row]
        holder = next(each for each in view.parts if (dataset, method) in each.planned)
        _refuse(
            holder.store, part.store, f"the method {method!r} has another {shared[column]} on {dataset!r}"
        )
    have, offered = (each.selected.value_counts(["dataset", "method"]) for each in (view, other))
    taken = {
        pair: count
        for pair, count in part.planned.items()
        if pair not in view.planned or offered.get(pair, 0) > have.get(pair, 0)
    }
    parts = [replace(p, planned={k: n for k, n in p.planned.items() if k not in taken}) for p in view.parts]
    rows = view.selected[~pd.MultiIndex.from_frame(view.selected[["dataset", "method"]]).isin(taken)]
    parts.append(FolderPart(part.store, taken, renamed))
    for name, entry in theirs["datasets"].items():
        kept = manifest["datasets"].setdefault(name, entry)
        kept["replications"] = max(kept["replications"], entry["replications"])
    manifest["methods"] |= {
        name: e for name, e in theirs["methods"].items() if name not in manifest["methods"]
    }
    # A metric that only some methods have could not be compared.
    lacking = manifest["metrics"].keys() ^ theirs["metrics"].keys()
    manifest["metrics"] = {
        n: theirs["metrics"][n] | e for n, e in manifest["metrics"].items() if n not in lacking
    }
    manifest["columns"] = {
        n: e for n, e in manifest["columns"].items() if e["role"] != "metric" or n not in lacking
    }
    manifest["labels"] = theirs["labels"] | manifest["labels"]
    if isinstance(manifest["baseline"], dict):
        own = theirs["baseline"]
        manifest["baseline"] = (own if isinstance(own, dict) else {}) | manifest["baseline"]
    selected = pd.concat([rows, parts[-1].own(other.selected)], ignore_index=True)
    selected = in_order(
        selected.drop(columns=list(lacking - manifest["columns"].keys()), errors="ignore"), manifest
    )
    return ResultsView(tuple(parts), manifest, selected, selected, Labels(manifest["labels"]))


def _share_columns(manifest: Manifest, theirs: Manifest) -> dict[str, str]:
    """Add their columns to the manifest's, and return the new names of those that must change."""
    columns, renamed = manifest["columns"], {}
    for name, entry in theirs["columns"].items():
        new = name
        if entry["role"] in ("parameter", "factor"):
            # A parameter that holds numbers here and text there needs two columns.
            usable = {
                key: own
                if {own["type"], entry["type"]} <= {"int64", "double"} or own["type"] == entry["type"]
                else {**own, "source": ""}
                for key, own in columns.items()
            }
            new = column_of(usable, entry["role"], entry["source"])  # type: ignore[arg-type]
        elif columns.get(name, entry) != entry:
            raise SweepError(f"The column {name!r} is a metric in one folder, and something else in another.")
        if columns.setdefault(new, entry)["type"] != entry["type"]:
            columns[new]["type"] = "double"
        if new != name:
            renamed[name] = new
    for method in theirs["methods"].values():
        for axis in method["axes"]:
            axis["column"] = renamed.get(axis["column"], axis["column"])
    for dataset in theirs["datasets"].values():
        dataset["factors"] = {renamed.get(name, name): level for name, level in dataset["factors"].items()}
    return renamed


def _check_samples(first: FolderPart, second: FolderPart) -> None:
    for key in sorted(first.samples.keys() & second.samples.keys()):
        name, replication = key
        if not all(name in part.store.manifest["datasets"] for part in (first, second)):
            continue
        digests = [part.samples[key] for part in (first, second)]
        if replication == 0 and any(np.isnan(each).any() for each in digests):
            # Format 1 has digests of the targets alone, but it kept the features of this replication.
            inputs = [part.store.inputs(name) for part in (first, second)]
            arrays = [
                {k: None if v is None else np.array(v, float) for k, v in each.items()} for each in inputs
            ]
            digests = [digest(**each) for each in arrays]
        if apart := differing(*digests):
            cause = f"the data set {name!r} has another {apart[0]} in replication {replication}"
            _refuse(first.store, second.store, f"{cause}, as it does under another seed")


def _check_definitions(first: Store, second: Store) -> None:
    ours, theirs = first.manifest, second.manifest
    for name in ours["datasets"].keys() & theirs["datasets"].keys():
        if ours["datasets"][name]["design"] != theirs["datasets"][name]["design"]:
            _refuse(first, second, f"the data set {name!r} has another design")
    for kind, noun in (("methods", "method"), ("metrics", "metric")):
        for name in ours[kind].keys() & theirs[kind].keys():  # type: ignore[literal-required]
            one, two = (_definition(manifest, kind, name) for manifest in (ours, theirs))
            if apart := [key for key in one.keys() & two.keys() if one[key] != two[key]]:
                _refuse(first, second, f"the {noun} {name!r} differs in {min(apart)}")


def _definition(manifest: Any, kind: str, name: str) -> dict[str, Any]:
    """What is known of the thing that a name stands for."""
    check, entry = manifest["checks"][kind].get(name, {}), manifest[kind][name]
    known = {key: text.removesuffix(" by default") for key, text in check.get("declared", {}).items()}
    known |= {f"the code of {function}": hashes for function, hashes in check.get("code", {}).items()}
    if kind == "metrics":
        probed = {"its values": entry["probe"]} if "probe" in entry else {}
        return known | probed | {"its direction": entry["lower_is_better"]}
    # A column that holds another method's text holds this one's numbers as text too.
    grid = {
        axis["name"]: [str(value).lower().removesuffix(".0") for value in axis["values"]]
        for axis in entry["axes"]
    }
    return known | {"its estimator": entry["estimator"], "its grid": grid, "its scoring": entry["loss"]}


def _refuse(first: Store, second: Store, cause: str) -> NoReturn:
    raise SweepError(
        f"{first.folder.location} and {second.folder.location} cannot be loaded as one: {cause}. "
        "Run both with the same definition, or under different names."
    )
