"""Ways of looking at the features. A view turns rows into blocks of coordinates, each with a relevance of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.signal import savgol_filter

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.models.gp.target import centre_and_scale, fences

K = dict(
    binary=0,
    group=0,
    logodds=2.0,
    rank=-1.0,
    pca=0,
    white=0.5,
    bands=16,
    bwhite=0.5,
    comps=24,
    hint=1.0,
    views="PB",
    treat="012345",
    soft=1.0,
    logview=1,
)


@dataclass(frozen=True, eq=False)
class View:
    name: str
    blocks: Callable[[Floats], list[Floats]]
    firsts: Integers
    odds: Floats
    hints: Floats
    shares: Floats
    power: int = 0
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Form:
    columns: Integers
    kind: str
    knots: object
    centre: Floats
    scale: Floats
    low: Floats
    high: Floats

    def __call__(self, X):
        v = shape(X[:, self.columns], self.kind, self.knots)
        u = (v - self.centre) / self.scale
        inside = np.clip(u, self.low, self.high)
        return inside + np.arcsinh(u - inside)


def shape(v, kind, knots):
    if kind == "log":
        return np.log(np.maximum(v, knots[1]) + knots[0])
    if kind == "rank":
        return np.interp(v, *knots)
    return v


def form(X, known, columns, kind):
    v, knots = X[:, columns], None
    if kind == "log":
        least = v.min()
        knots = (0.0, least / 4) if least > 0 else (np.quantile(v[v > 0], 0.25), 0.0)
    if kind == "rank":
        values, counts = np.unique(v, return_counts=True)
        knots = values, (np.cumsum(counts) - counts / 2) / len(v)
    v = shape(v, kind, knots)
    centre, scale = centre_and_scale(v)
    if kind == "flag":
        scale = (
            np.sqrt((scale**2).sum()) if K["binary"] == 0 else np.ptp(v) / 2 * np.sqrt(min(len(columns), 2))
        )
    u = np.clip(v, *fences(v))
    u = (u - centre) / scale
    return Form(
        np.array(columns),
        kind,
        knots,
        centre,
        scale,
        u[known].min(axis=0) - K["soft"],
        u[known].max(axis=0) + K["soft"],
    )


def _apply(forms, X):
    return [f(X) for f in forms]


def table(X, known, columns):
    forms, firsts, odds, shares, logs = [], [0], [], [], []
    groups = []
    for j in columns:
        distinct = len(np.unique(X[:, j]))
        if distinct == 2:
            flag = X[:, j] > X[:, j].min()
            if (
                groups
                and groups[-1][1] is not None
                and not (groups[-1][1] & flag).any()
                and (K["group"] or (len(groups[-1][0]) == 1 and (groups[-1][1] | flag).all()))
            ):
                groups[-1] = groups[-1][0] + [j], groups[-1][1] | flag
            else:
                groups.append(([j], flag))
        elif distinct > 2:
            groups.append(([j], None))
    for group, flag in groups:
        v = X[:, group]
        kinds = ["flag"] if flag is not None else ["plain", "rank"] + ["log"] * bool(v.min() >= 0)
        forms += [form(X, known, group, kind) for kind in kinds]
        firsts.append(len(forms))
        odds.append([0, K["rank"], -K["logodds"]][: len(kinds)] + [-np.inf] * (3 - len(kinds)))
        share = np.zeros(X.shape[1])
        share[group] = 1 / len(group)
        shares.append(share)
    return forms, np.array(firsts), np.array(odds, dtype=float), np.array(shares)


def views(X, known, spectrum):
    if len(spectrum):
        return spectral(X, known, spectrum)
    forms, firsts, odds, shares = table(X, known, range(X.shape[1]))
    out = [View("plain", partial(_apply, forms), firsts, odds, np.zeros(len(odds)), shares)]
    logs = odds.copy()
    logs[:, 2] += 2 * K["logodds"]
    out.append(
        View("logarithms", partial(_apply, forms), firsts, logs, np.zeros(len(odds)), shares, 4)
        if K["logview"]
        else out[0]
    )
    if K["pca"] and len(odds) >= 4:
        plain = [forms[j] for j in firsts[:-1]]
        U = np.hstack(_apply(plain, X))
        _, s, V = np.linalg.svd(U, full_matrices=False)
        k = min(K["comps"], (s > 1e-5 * s[0]).sum())
        M = V[:k].T / s[:k] * np.sqrt(len(X))
        out.append(
            View(
                "pca",
                lambda X: list((np.hstack(_apply(plain, X)) @ M).T[:, :, None]),
                np.arange(k + 1),
                np.zeros((k, 1)),
                np.log(s[:k] / s[0]),
                np.ones((k, X.shape[1])),
            )
        )
    return out


def treat(S, snv, order):
    if snv:
        S = (S - S.mean(axis=1, keepdims=True)) / (S.std(axis=1, keepdims=True) + 1e-300)
    if order:
        S = savgol_filter(S, 11, 2, deriv=order, axis=1)
    return S


def _project(spectrum, snv, order, centre, maps, X):
    S = treat(X[:, spectrum], snv, order) - centre
    return [S[:, at] @ M for at, M in maps]


def spectral(X, known, spectrum):
    out = []
    priors = {"linear": (1.0, 2.5), "additive": (-6.0, 2.0), "rough": (-6.0, 2.0), "noise": (-4.0, 2.5)}
    for t in K["treat"]:
        snv, order = divmod(int(t), 3)
        S = treat(X[:, spectrum], snv, order)
        centre = S.mean(axis=0)
        S = S - centre
        if "P" in K["views"]:
            _, s, V = np.linalg.svd(S, full_matrices=False)
            k = min(K["comps"], (s > 1e-7 * s[0]).sum())
            maps = [(slice(None), V[[j]].T / s[j] * np.sqrt(len(S))) for j in range(k)]
            out.append(
                View(
                    f"P{t}",
                    partial(_project, spectrum, snv, order, centre, maps),
                    np.arange(k + 1),
                    np.zeros((k, 1)),
                    K["hint"] * np.log(s[:k] / s[0]),
                    np.ones((k, X.shape[1])),
                    0,
                    priors | {"spread": (0.0, 0.4), "detail": (-0.5, 0.4)},
                )
            )
        if "B" in K["views"]:
            maps = []
            for at in np.array_split(np.arange(len(spectrum)), min(K["bands"], len(spectrum) // 5)):
                _, s, V = np.linalg.svd(S[:, at], full_matrices=False)
                k = min(8, (s > 1e-7 * s[0]).sum())
                maps.append(
                    (
                        at,
                        V[:k].T
                        / s[:k] ** K["bwhite"]
                        * np.sqrt(len(S) / (s[:k] ** (2 - 2 * K["bwhite"])).sum()),
                    )
                )
            k = len(maps)
            out.append(
                View(
                    f"B{t}",
                    partial(_project, spectrum, snv, order, centre, maps),
                    np.arange(k + 1),
                    np.zeros((k, 1)),
                    np.zeros(k),
                    np.ones((k, X.shape[1])),
                    0,
                    priors | {"spread": (1.0, 0.4), "detail": (-0.5, 0.4)},
                )
            )
    return out
