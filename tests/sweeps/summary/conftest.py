import numpy as np
import pytest

import sweeps
from tests.sweeps.summary.scripted import AWKWARD, GRID, bowl, interrupted, run, scripted


@pytest.fixture
def made(tmp_path):
    """Runs a scripted sweep: by default, methods A and B on one data set."""

    def make(*arguments, **options):
        return run(scripted(*arguments, **options), tmp_path / str(len(list(tmp_path.iterdir()))))

    return make


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """The default of `made`, for tests that only read."""
    return run(scripted(), tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """15 methods on 20 data sets: three families of four, and eight that are split repeatedly."""
    datasets = {
        f"{family} labels={labels}": {"family": family, "factors": {"labels": labels}}
        for family in ("spiral", "swiss-roll", "friedman")
        for labels in (10, 20, 40, 80)
    }
    datasets |= {f"real-data-{i}": {"design": "resampling"} for i in range(8)}
    methods = {f"LapRLS mean {i}": {"C": [1, 4]} if i < 3 else {} for i in range(15)}
    return run(scripted(datasets, methods, 3), tmp_path_factory.mktemp("wide"))


def fails_once(cell):
    if (cell.method, cell.replication) == ("=1+1", 1):
        raise RuntimeError("Bad: <script>1</script> 5%")
    return bowl(cell)


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Names that are markup somewhere, in a run that has failures and is unfinished."""
    names = [name.replace("中", "") for name in AWKWARD]
    datasets = {
        name: {"family": name if i > 1 else "$f_$", "factors": {"$n": i}} for i, name in enumerate(names)
    }
    methods = {name: {"C": [1, 4]} for name in names} | {names[0]: GRID}
    path = tmp_path_factory.mktemp("awkward") / "it's [a] *b=c"
    published = {"mse": {names[0]: {names[0]: [0.1, 0.01], names[1]: 0.2}}}
    options = {"error": fails_once, "title": AWKWARD[0], "published": published}
    run(scripted(datasets | {"plain": {"replications": 2}}, methods, 3, **options), path)
    return interrupted(scripted(datasets | {"plain": {}}, methods, 3, **options), path)


@pytest.fixture(scope="session")
def unfinished(tmp_path_factory):
    """Of six replications A has all, and B has three and part of the fourth's grid."""
    path = tmp_path_factory.mktemp("unfinished")
    grid = GRID | {"nu": [0.5, 0.1]}
    for methods, replications in (({"A": grid}, 6), ({"B": grid | {"C": [4.0]}}, 4), ({"B": grid}, 3)):
        run(scripted(None, methods, replications), path)
    return interrupted(scripted(None, {"A": grid, "B": grid}), path)


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """Real models, over a family of two noise levels."""
    from sklearn.dummy import DummyRegressor

    from ssrmodels import SVR, GridCV, NuTWSVR

    def sine(sd):
        def draw(streams, replication):
            rng = streams(0)
            X, X_test = rng.uniform(size=(60, 1)), rng.uniform(size=(40, 1))
            y = np.where(np.arange(60) < 40, np.sin(4 * X[:, 0]) + rng.normal(0, sd, 60), np.nan)
            return sweeps.Sample(X, y, X_test, np.sin(4 * X_test[:, 0]))

        return sweeps.DataSet(draw, family="sine", factors={"sd": sd})

    methods = {
        "SVR": GridCV(SVR(), {"C": [0.25, 1, 4, 16], "sigma2": [0.03, 0.25, 2]}),
        "twin": GridCV(NuTWSVR(C2=0.5, sigma2=0.25, nu=0.21), {"C1": [0.01, 0.1]}),
        "constant": GridCV(
            DummyRegressor(quantile=0.4), {"strategy": ["mean", "quantile"], "constant": [None, 1]}
        ),
    }
    show = ("mse", "fit_epsilon1", "fit_epsilon2")
    data = {"quiet": sine(0.05), "noisy": sine(0.4)}
    sweep = sweeps.Sweep(data=data, methods=methods, replications=5, folds=4, show=show)
    return sweep.run(tmp_path_factory.mktemp("fitted") / "results", executor="serial")
