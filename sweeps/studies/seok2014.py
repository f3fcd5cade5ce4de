"""Table 4.1 of Seok (2014): SVR, S3VR and ν-TWSVR with 20 labels among 100 rows.

The paper gives no grid, so these are ours. Its noise "N(µ, 0.1)" is read as a variance, and its MSE as the
error against the true function on all 100 rows.
"""

from ssrmodels import S3VR, SVR, GridCV, NuTWSVR
from sweeps import Sweep, powers_of_two
from sweeps.datasets import synthetic

C, widths = powers_of_two(-3, 8), powers_of_two(-6, 3)
svr = GridCV(SVR(epsilon=0.1), {"C": C, "sigma2": widths})

sweep = Sweep(
    title="Table 4.1 of Seok (2014)",
    data={
        "example1": synthetic("sine", rows=100, labels=20, sd=0.1**0.5),
        "example2": synthetic("decay", rows=100, labels=20, sd=0.1**0.5),
    },
    methods={
        "SVR": svr,
        "S3VR": GridCV(
            S3VR(epsilon=0.1, pilot=svr), {"C1": C, "C2": powers_of_two(-7, 3)[::2], "sigma2": widths}
        ),
        "nu-TWSVR": GridCV(
            NuTWSVR(),
            {
                "C1": powers_of_two(-8, 2)[::2],
                "C2": powers_of_two(-2, 4)[::2],
                "nu": [0.1, 0.3, 0.5],
                "sigma2": widths,
            },
            scale="target",
        ),
    },
    replications=100,
    folds=10,
    seed=0,
    published={
        "mse": {
            "example1": {"SVR": (0.0292, 0.0024), "S3VR": (0.0264, 0.0023)},
            "example2": {"SVR": (0.0846, 0.0077), "S3VR": (0.0746, 0.0051)},
        }
    },
)
