"""ν-TWSVR (Rastogi, Anand and Chandra 2017) against SVR, ν-SVR, TSVR and ε-TSVR.

The paper's tables were not available, so this protocol is ours and has no published figures beside it.
"nu-TWSVR fixed" keeps ν = 0.3 and C2 = 2 on every data set, so what its ε1 and ε2 do as the noise grows is the
automatic accuracy control, and no effect of tuning ν.
"""

from dataclasses import replace

from ssrmodels import SVR, TSVR, EpsilonTSVR, GridCV, NuSVR, NuTWSVR
from sweeps import DataSet, Sweep, powers_of_two
from sweeps.datasets import family, splits, synthetic, uci

data: dict[str, DataSet] = {}
for function in ("sinc", "power"):
    data |= family(
        function, synthetic, function, rows=200, test=500, noise=["uniform", "gaussian"], sd=[0.1, 0.2]
    )
for name in ("servo", "auto-mpg", "machine-cpu", "auto-price", "wisconsin", "yacht"):
    data[name] = splits(uci(name), test=0.3)
data["concrete"] = replace(splits(uci("concrete"), test=0.3), replications=5)

C, widths = powers_of_two(-2, 10)[::2], powers_of_two(-5, 11)[::2]
ridges = powers_of_two(-18, 3)[::3]
twin_C = powers_of_two(-6, 3)[::3]

sweep = Sweep(
    title="ν-TWSVR against SVR, ν-SVR, TSVR and ε-TSVR",
    data=data,
    methods={
        "nu-TWSVR": GridCV(
            NuTWSVR(),
            {"C1": ridges, "C2": [2, 16, 128, 1024], "nu": [0.1, 0.3, 0.5], "sigma2": widths},
            scale=True,
        ),
        "SVR": GridCV(SVR(), {"C": C, "epsilon": [0.01, 0.1, 0.3], "sigma2": widths}, scale=True),
        "nu-SVR": GridCV(NuSVR(), {"C": C, "nu": [0.1, 0.3, 0.5], "sigma2": widths}, scale=True),
        "TSVR": GridCV(TSVR(), {"C1": ridges, "C2": twin_C, "sigma2": widths}, scale=True),
        "epsilon-TSVR": GridCV(
            EpsilonTSVR(),
            {"C1": ridges, "C2": twin_C, "epsilon": [0.01, 0.1, 0.3], "sigma2": widths},
            scale=True,
        ),
        "nu-TWSVR fixed": GridCV(NuTWSVR(C2=2, nu=0.3), {"C1": ridges, "sigma2": widths}, scale=True),
    },
    replications=20,
    folds=5,
    seed=0,
    time_fits=True,
    show=(
        "sse_sst",
        "ssr_sst",
        "n_support",
        "fit_seconds",
        "seconds",
        "fit_epsilon1",
        "fit_epsilon2",
        "fit_errors1",
        "fit_support1",
        "fit_errors2",
        "fit_support2",
    ),
)
