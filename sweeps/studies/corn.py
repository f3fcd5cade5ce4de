"""Table 4.2 of Seok (2014): SVR and S3VR on 80 near-infrared spectra of corn.

The paper gives no grid or number of replications, so these are ours. Its four responses are read as
standardised, and its errors as measured against the noisy test targets. Only the noise and the folds differ
between replications, so intervals hold for the paper's one split of the rows.
"""

from ssrmodels import S3VR, SVR, GridCV
from sweeps import Sweep, powers_of_two
from sweeps.datasets import corn_split

C, widths = powers_of_two(-3, 8), powers_of_two(-3, 7)
svr = GridCV(SVR(epsilon=0.1), {"C": C, "sigma2": widths})

sweep = Sweep(
    title="Table 4.2 of Seok (2014)",
    data={response: corn_split(response, noise=0.15) for response in ("y1", "y2", "y3", "y4")},
    methods={
        "SVR": svr,
        "S3VR": GridCV(
            S3VR(epsilon=0.1, pilot=svr), {"C1": C, "C2": powers_of_two(-7, 3)[::2], "sigma2": widths}
        ),
    },
    replications=100,
    folds=10,
    seed=0,
    show=("mse", "r"),
    published={
        "mse": {
            "y1": {"SVR": (0.2280, 0.0425), "S3VR": (0.1992, 0.0410)},
            "y2": {"SVR": (0.4494, 0.0748), "S3VR": (0.3616, 0.0712)},
            "y3": {"SVR": (0.2479, 0.0665), "S3VR": (0.2505, 0.0559)},
            "y4": {"SVR": (0.4788, 0.2682), "S3VR": (0.4017, 0.2357)},
        },
        "r": {
            "y1": {"SVR": (0.9845, 0.0083), "S3VR": (0.9882, 0.0079)},
            "y2": {"SVR": (0.9575, 0.0255), "S3VR": (0.9649, 0.0239)},
            "y3": {"SVR": (0.9335, 0.0228), "S3VR": (0.9302, 0.0203)},
            "y4": {"SVR": (0.9141, 0.0822), "S3VR": (0.9300, 0.0707)},
        },
    },
)
