"""The built-in studies. Each is an ordinary sweep script, and a template for your own."""

import ast
from pathlib import Path


def studies() -> dict[str, str]:
    """Each built-in study, with the first line of its docstring. None is imported."""
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return {f.stem: (ast.get_docstring(ast.parse(f.read_bytes())) or "").partition("\n")[0] for f in files}
