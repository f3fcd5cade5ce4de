from tests.sweeps.datasets.public_files import loopback_only  # noqa: F401
