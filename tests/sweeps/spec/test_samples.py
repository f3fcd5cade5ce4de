import numpy as np
import pandas as pd

from sweeps import DataSet, Sample
from sweeps.spec.samples import Simulated, Source, as_dataset
from tests.sweeps.sweeping import sine


def source(name="sine", seed=0, family=None):
    return Source(name, DataSet(Simulated(sine), family=family), seed, replications=5)


def test_the_sample_and_folds_depend_on_seed_name_and_replication():
    cases = [(source(), 0), (source(), 1), (source("other"), 0), (source(seed=1), 0)]
    assert len({s.sample(replication).X[0, 0] for s, replication in cases}) == 4
    assert len({s.search_seed(replication) for s, replication in cases}) == 4
    np.testing.assert_array_equal(source().sample(3).y, source().sample(3).y)


def test_members_of_a_family_share_their_random_numbers():
    low, high = source("low", family="noise"), source("high", family="noise")
    np.testing.assert_array_equal(low.sample(2).X, high.sample(2).X)
    assert low.search_seed(2) == high.search_seed(2)


def test_the_random_numbers_never_change():
    """Stored results can be extended only while these hold."""
    assert (source().sample(1).X[0, 0], source().search_seed(1)) == (0.12953308908654348, 170130823)


def test_frames_lists_and_column_vectors_become_private_copies():
    X = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 0.25, 1]})
    given = Sample(X, [1, None, 3], X.to_numpy(), np.ones((3, 1)))
    fixed = Source("fixed", as_dataset("fixed", given), 0, 2)
    sample = fixed.sample(0)
    assert (fixed.dataset.design, sample.n_labelled, sample.n_unlabelled) == ("fixed", 2, 1)
    sample.y_test[:] = 9
    assert fixed.sample(1).y_test.tolist() == [1, 1, 1]
