"""Finding the sweep that a script or a built-in study defines."""

import ast
import runpy
import sys
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.errors import SweepError, blame

if TYPE_CHECKING:
    from sweeps.spec.sweep import Sweep

_LOADING: ContextVar[bool] = ContextVar("loading", default=False)


def studies() -> dict[str, str]:
    """Each built-in study, with the first line of its docstring. None is imported."""
    files = sorted((Path(__file__).parents[1] / "studies").glob("[!_]*.py"))
    return {f.stem: (ast.get_docstring(ast.parse(f.read_bytes())) or "").partition("\n")[0] for f in files}


def load_sweep(script: str) -> "Sweep":
    """The module-level `sweep` of a script, or of the study of that name."""
    path = Path(script).expanduser()
    if script in studies():
        return import_module(f"sweeps.studies.{script}").sweep.with_settings(script=script)
    if not path.is_file():
        raise SweepError(
            f"There is no script or study named {script}. The studies are {', '.join(studies())}."
        )

    from sweeps.spec.sweep import Sweep

    path = path.resolve()
    # As under `python`, the script can import its neighbours, and is given no arguments but its own.
    sys.path.insert(0, str(path.parent))
    arguments, sys.argv, token = sys.argv, [str(path)], _LOADING.set(True)
    try:
        with blame(script):
            # Under a name that cannot be imported, its functions and classes travel to the workers whole.
            sweep = runpy.run_path(str(path), run_name="__sweep__").get("sweep")
    finally:
        sys.argv = arguments
        _LOADING.reset(token)
    if not isinstance(sweep, Sweep):
        raise SweepError(f"{script} defines no sweep. It needs `sweep = Sweep(...)` at its top level.")
    return sweep.with_settings(script=str(path))


def script_of(sweep: "Sweep") -> str | None:
    from sweeps.fingerprints.code import is_library_file

    main = getattr(sys.modules["__main__"], "__file__", "")
    started = main.endswith(".py") and not is_library_file(main)
    return sweep.script or (str(Path(main).resolve()) if started else None)


def refuse_if_loading() -> None:
    """A script that ran itself on being loaded would ignore the command's options, --dry-run among them."""
    if _LOADING.get():
        raise SweepError('it runs its sweep when loaded. Put that call under `if __name__ == "__main__":`.')
