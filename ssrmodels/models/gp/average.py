"""The estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from ssrmodels.core.arrays import Floats
from ssrmodels.core.labels import targets
from ssrmodels.core.model import Regressor
from ssrmodels.models.gp import chain as C
from ssrmodels.models.gp.chain import Chain
from ssrmodels.models.gp.covariance import Covariances
from ssrmodels.models.gp.posterior import Posterior
from ssrmodels.models.gp.target import Warps
from ssrmodels.models.gp.views import views

K = dict(temper=0.3, evals=1500, smear=0.0, keep=24)
_NODES, _MASS = np.polynomial.hermite_e.hermegauss(5)
_MASS = _MASS / _MASS.sum()


def find_spectrum(X):
    if X.shape[1] < 20 or len(X) < 3:
        return []
    Z = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)
    return np.arange(X.shape[1]) if np.mean((Z[:, 1:] * Z[:, :-1]).mean(axis=0) > 0.95) > 0.8 else []


class GPAverage(Regressor):
    semi_supervised: ClassVar[bool] = True

    def __init__(self, spectrum: Any = "auto", n_draws: int = 48, random_state: Any = 0) -> None:
        self.spectrum, self.n_draws, self.random_state = spectrum, n_draws, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._features(X, reset=True), targets(y)
        known = ~np.isnan(y)
        rng = np.random.default_rng(self.random_state)
        spectrum = (
            find_spectrum(X)
            if isinstance(self.spectrum, str)
            else []
            if self.spectrum is None
            else np.array(self.spectrum)
        )
        self._warps = warps = Warps.of(y[known])
        z, slopes = warps.labels(y[known])
        chains = [Chain(v, v.blocks(X[known]), z, slopes, rng) for v in views(X, known, spectrum)]
        for chain in chains:
            sweeps = max(12, K["evals"] * self.n_draws // 48 // (10 + len(chain.view.odds)))
            chain.run(sweeps // 3, 0)
            chain.run(sweeps - sweeps // 3, min(K["keep"], sweeps - sweeps // 3))
        scores = np.array(
            [
                -(logsumexp([-d.densities for d in c.draws], axis=0) - np.log(len(c.draws))).sum()
                for c in chains
            ]
        )
        shares = softmax(K["temper"] * scores)
        counts = np.diff(np.r_[0, np.cumsum(shares) * self.n_draws].round()).astype(int)
        self.views_ = {c.view.name: n / self.n_draws for c, n in zip(chains, counts) if n}
        self._parts, draws, relevance = [], [], 0
        for chain, count in zip(chains, counts):
            if count:
                picked = [
                    chain.draws[k] for k in ((np.arange(count) + 0.5) * len(chain.draws) / count).astype(int)
                ]
                kernels = Covariances(
                    np.array([d.sizes for d in picked]), np.array([d.weights for d in picked])
                )
                noise = np.array([C.FACTORS[d.levels] * d.noise + C.EXTRAS[d.levels] for d in picked])
                self._parts.append(
                    Posterior(chain.view.blocks, kernels, X[known], z[[d.power for d in picked]], noise)
                )
                draws += picked
                relevance += (
                    np.add.reduceat(kernels.weights.sum(axis=(0, 1)), chain.view.firsts[:-1])
                    @ chain.view.shares
                )
        self.relevance_ = relevance / relevance.sum()
        self._powers = np.array([d.power for d in draws])
        self._noise = np.array([d.noise for d in draws])[:, None]
        self._scale = ((np.concatenate([p.misfit for p in self._parts]) + 4) / (known.sum() + 2))[:, None]
        self._typical = np.sqrt(
            self._scale
            * 1.2
            * np.median(1 / np.concatenate([p.precisions for p in self._parts]), axis=1)[:, None]
        )
        self.suspicion_, self.held_out_ = np.full((2, len(y)), np.nan)
        self.suspicion_[known] = np.mean([d.levels >= C.ORDINARY for d in draws], axis=0)
        self.held_out_[known] = self._mean(np.array([d.held_out for d in draws]))
        self.held_out_std_ = np.where(known, np.sqrt(np.mean(self._typical**2)) * np.std(y[known]), np.nan)
        self._shift = K["smear"] * np.average(
            (y - self.held_out_)[known], weights=1.001 - self.suspicion_[known]
        )
        return self

    def _mean(self, z):
        return (
            self._warps.back(z[:, :, None] + self._typical[:, :, None] * _NODES, self._powers) @ _MASS
        ).mean(axis=0)

    def _samples(self, mean, variance):
        nodes = ndtri((np.arange(16) + (np.arange(len(mean))[:, None] + 0.5) / len(mean)) / 16)
        z = (
            mean[:, :, None]
            + np.sqrt(self._scale * (variance + 1.3 * self._noise))[:, :, None] * nodes[:, None]
        )
        return self._warps.back(z, self._powers)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        X = self._features(X, reset=False)
        mean, variance = np.concatenate([part(X, return_std) for part in self._parts], axis=1)
        if return_std:
            return self._mean(mean), self._samples(mean, variance).std(axis=(0, 2))
        return self._mean(mean) + self._shift

    def predict_quantiles(self, X: Any, levels: Any) -> Floats:
        X = self._features(X, reset=False)
        mean, variance = np.concatenate([part(X, True) for part in self._parts], axis=1)
        return np.quantile(self._samples(mean, variance), levels, axis=(0, 2)).T

    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        lower, upper = self.predict_quantiles(X, [0.05, 0.95]).T
        return lower, upper
