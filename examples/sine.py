"""SVR, S3VR and ν-TWSVR on a sine with 20 labels. Run it with `python` or with `sweeps run`."""

import numpy as np

from ssrmodels import S3VR, SVR, GridCV, NuTWSVR
from sweeps import Sample, Sweep, powers_of_two


def sine(rng):
    X = rng.uniform(size=(100, 1))
    truth = 1 + np.sin(np.pi * X[:, 0])
    y = truth + rng.normal(0, 0.3, 100)
    y[20:] = np.nan
    return Sample(X, y, X_test=X, y_test=truth)


C, widths = powers_of_two(-3, 8), powers_of_two(-6, 3)
svr = GridCV(SVR(), {"C": C, "sigma2": widths})
sweep = Sweep(
    data={"sine": sine},
    methods={
        "SVR": svr,
        "S3VR": GridCV(S3VR(pilot=svr), {"C1": C, "C2": C[:6], "sigma2": widths}),
        "nu-TWSVR": GridCV(
            NuTWSVR(),
            {"C1": powers_of_two(-8, 2), "C2": C[:6], "nu": [0.1, 0.3, 0.5], "sigma2": widths},
            scale="target",
        ),
    },
    replications=100,
    folds=10,
    seed=0,
)

if __name__ == "__main__":
    results = sweep.run("results/sine")  # executor="ray" | "serial" | "auto"
    print(results.table("mse"))
