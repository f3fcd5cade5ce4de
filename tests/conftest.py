"""Settings for every test."""

import os

from hypothesis import settings

# Tests run side by side, and so do the processes that they start.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without this, an S3 client that lacks keys asks a cloud's metadata address for them.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("project", derandomize=True, deadline=None, database=None)
settings.load_profile("project")
