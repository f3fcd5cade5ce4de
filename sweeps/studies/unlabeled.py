"""When do unlabelled rows help? Each semi-supervised model against its supervised twin, by number of labels.

A twin is the same model on the same grid, with the unlabelled rows' weight at zero, so each paired difference
has one cause. For the same reason every method standardises the features over all training rows, labelled or
not. "SVR averaged" against "SVR" is the gain from averaging the grid, which owes nothing to unlabelled rows.
"""

from functools import partial

from ssrmodels import COREG, S3KRR, S3LSSVR, S3VR, SSKR, SVR, GPAverage, GridAverageCV, GridCV, LapRLS, LapSVR
from sweeps import DataSet, Sweep, powers_of_two
from sweeps.datasets import family, splits, synthetic, uci


class GPOnLabels(GPAverage):
    """It is shown no unlabelled row."""

    semi_supervised = False


labels = [10, 20, 40]
data: dict[str, DataSet] = {}
for name in ("auto-mpg", "concrete", "yacht"):
    data |= family(name, splits, uci(name), labels=labels, unlabeled=200, test=100)
for name, function in (("example1", "sine"), ("example2", "decay")):
    data |= family(name, synthetic, function, labels=labels, rows=100, sd=0.1**0.5)
for name, sd in (("spiral", 0.1), ("sheet", 0.1), ("friedman", 1)):
    data |= family(name, synthetic, name, labels=labels, rows=400, sd=sd, test=300)

search, average = partial(GridCV, scale=True), partial(GridAverageCV, scale=True)
widths = {"sigma2": powers_of_two(-2, 10)[::2]}
hinge, squared = powers_of_two(-2, 12)[::2], powers_of_two(-2, 14)[::2]
svr, ridge = {"C": hinge, **widths}, {"C": squared, **widths}
graph, pseudo = {"graph_weight": [0, 64]}, {"C2": [2**-5, 2**-1], **widths}
bandwidths = {"sigma2": powers_of_two(-5, 4)}
pilot = GridCV(SVR(), svr, scale="target")

sweep = Sweep(
    title="When do unlabelled rows help?",
    data=data,
    methods={
        "GP on labels": GPOnLabels(),
        "GPAverage": GPAverage(),
        "SVR": search(LapSVR(graph_weight=0), svr),
        "S3VR": search(S3VR(pilot=pilot), {"C1": hinge, **pseudo}),
        "LapSVR": search(LapSVR(), svr | graph),
        "SVR averaged": average(LapSVR(graph_weight=0), svr),
        "LapSVR averaged": average(LapSVR(), svr | graph),
        "KRR": search(LapRLS(graph_weight=0), ridge),
        "S3KRR": search(S3KRR(pilot=pilot), {"C1": squared, **pseudo}),
        "LapRLS": search(LapRLS(), ridge | graph),
        "LS-SVR": search(S3LSSVR(C2=0, pilot=SVR()), {"C1": squared, **widths}),
        "S3LSSVR": search(S3LSSVR(pilot=pilot), {"C1": squared, **pseudo}),
        "Nadaraya-Watson": search(SSKR(unlabeled_weight=0), bandwidths),
        "SSKR": search(SSKR(), {"unlabeled_weight": [0, 2**-6, 2**-3, 1], **bandwidths}),
        "kNN": search(COREG(max_iter=0), {"n_neighbors": [2, 3, 5]}),
        "COREG": GridCV(COREG()),
    },
    baseline={
        "GPAverage": "GP on labels",
        "S3VR": "SVR",
        "LapSVR": "SVR",
        "SVR averaged": "SVR",
        "LapSVR averaged": "SVR averaged",
        "S3KRR": "KRR",
        "LapRLS": "KRR",
        "S3LSSVR": "LS-SVR",
        "SSKR": "Nadaraya-Watson",
        "COREG": "kNN",
    },
    replications=50,
    folds=5,
    seed=0,
)
