"""Which of the user's functions ran, and a hash of what each says.

A hash is of the syntax tree, so comments and layout have no part in it. Neither have docstrings, annotations,
decorators, or statements that only log. A second takes in the constants and functions of the same file that it names.
"""

import ast
import copy
import cProfile
import linecache
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from types import CodeType
from typing import Any

from sweeps.ownership import is_library_file
from sweeps.plan.changes import Change
from sweeps.store.manifest import Kind

Hashes = dict[str, list[str]]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True)
class Function:
    """`source` is its file's text. A worker may lack the script's file, which the driver then reads."""

    name: str
    file: str
    line: int
    source: str


@contextmanager
def traced(ran: set[Function]) -> Iterator[None]:
    """Add the user's functions that run in this context to `ran`. A profiler of the user's has right of way."""
    profile = cProfile.Profile(subcalls=False, builtins=False)
    if sys.getprofile() or sys.monitoring.get_tool(sys.monitoring.PROFILER_ID):
        yield
        return
    with profile:
        yield
    for code in (entry.code for entry in profile.getstats()):
        if isinstance(code, CodeType) and not is_library_file(code.co_filename):
            ran.add(
                Function(code.co_qualname, code.co_filename, code.co_firstlineno, _source(code.co_filename))
            )


def hashes(ran: Iterable[Function]) -> Hashes:
    """By name alone, since a script's file and module are named anew by each way of starting it."""
    found: dict[str, set[str]] = {}
    for function in ran:
        source = function.source or _source(function.file)
        for text in _hashes(source, function.name.rpartition(".")[2], function.line):
            found.setdefault(function.name, set()).add(text)
    return {name: sorted(texts) for name, texts in sorted(found.items())}


def changes(kind: Kind, name: str, old: Hashes, new: Hashes) -> list[Change]:
    """The first function that ran both times, and says something else now. Several lambdas may share a name."""
    edited = [
        key for key in new if key in old and set(old[key]) - set(new[key]) and set(new[key]) - set(old[key])
    ]
    # The one to name is one whose own hash differs, and not only that of a function that it calls.
    edited.sort(
        key=lambda key: {text.split()[0] for text in old[key]} == {text.split()[0] for text in new[key]}
    )
    return [Change(kind, name, f"the code of {key.rpartition('.')[2]} has changed") for key in edited[:1]]


def _source(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


@lru_cache(maxsize=32)
def _parsed(source: str) -> tuple[list[Any], dict[str, list[ast.AST]]]:
    """A file's functions, and by name the statements at its top level that make a constant or a function."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file is being edited.
        return [], {}
    made: dict[str, list[ast.AST]] = {}
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            made.setdefault(statement.name, []).append(statement)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and statement.value:
            for name in _names(statement, ast.Store):
                made.setdefault(name, []).append(statement.value)
    return [node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS)], made


def _hashes(source: str, name: str, line: int) -> Iterator[str]:
    functions, made = _parsed(source)
    for node in functions:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        if (getattr(node, "name", "<lambda>"), first) == (name, line):
            texts, waiting, seen = [], [node], set[str]()
            while waiting:
                bare = _Bare().visit(copy.deepcopy(waiting.pop()))
                texts.append(ast.unparse(bare))
                arguments = {each.arg for each in ast.walk(bare) if isinstance(each, ast.arg)}
                used = _names(bare, ast.Load) - _names(bare, ast.Store) - arguments - seen
                waiting += [value for each in sorted(used) for value in made.get(each, ())]
                seen |= used
            yield " ".join(sha256(text.encode()).hexdigest()[:12] for text in (texts[0], "\n".join(texts)))


def _names(node: ast.AST, use: type) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


class _Bare(ast.NodeTransformer):
    """Drops what cannot change a result."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        called = node.value.func if isinstance(node.value, ast.Call) else None
        name = getattr(called, "attr", None) or getattr(called, "id", "")
        logs = name == "print" or name.upper() in logging.getLevelNamesMapping()
        return None if logs or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        self.generic_visit(node)
        node.body = node.body or [ast.Pass()]
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        self.generic_visit(node)
        return node if node.body or node.orelse else None

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)
