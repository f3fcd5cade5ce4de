"""Finding the sweep that a script or a built-in study defines."""

import runpy
import sys
from importlib import import_module
from pathlib import Path

from sweeps.errors import SweepError, blame
from sweeps.store import Manifest
from sweeps.studies import studies
from sweeps.sweep import LOADING, Sweep


def load_sweep(script: str) -> Sweep:
    """The module-level `sweep` of a script, or of the study of that name."""
    path = Path(script).expanduser()
    if script in studies():
        return import_module(f"sweeps.studies.{script}").sweep.with_settings(script=script)
    if not path.is_file():
        raise SweepError(
            f"There is no script or study named {script}. The studies are {', '.join(studies())}."
        )

    path = path.resolve()
    # As under `python`, the script can import its neighbours, and is given no arguments but its own.
    sys.path.insert(0, str(path.parent))
    arguments, sys.argv, token = sys.argv, [str(path)], LOADING.set(True)
    try:
        with blame(script):
            # Under a name that cannot be imported, its functions and classes travel to the workers whole.
            sweep = runpy.run_path(str(path), run_name="__sweep__").get("sweep")
    finally:
        sys.argv = arguments
        LOADING.reset(token)
    if not isinstance(sweep, Sweep):
        raise SweepError(f"{script} defines no sweep. It needs `sweep = Sweep(...)` at its top level.")
    return sweep.with_settings(script=str(path))


def stored_sweep(manifest: Manifest, script: str | None) -> Sweep:
    """The sweep that made some results, with the settings that they were made with."""
    if (script := script or manifest["script"]) is None:
        raise SweepError("These results record no script. Give one with --script, or call Sweep.replay.")
    sweep = load_sweep(script)
    folds = manifest["folds"] if isinstance(sweep.folds, int) else None
    return sweep.with_settings(seed=manifest["seed"], folds=folds, solver=manifest["solver"])
