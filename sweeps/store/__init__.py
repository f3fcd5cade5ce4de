"""The results folder. `Store` reads one; docs/results.md describes the format."""

from sweeps.store.manifest import FORMAT_VERSION, Manifest
from sweeps.store.reader import Store

__all__ = ["FORMAT_VERSION", "Manifest", "Store"]
