"""Telling the user's code from a library's, and when that code has changed."""

import ast
import dis
import importlib
import importlib.util
import inspect
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sweeps.ownership import is_library_file as is_library_file
from sweeps.ownership import is_users_module as is_users_module

_PYTHON = "python{}.{}".format(*sys.version_info)
_PACKAGES = ("sweeps", "ssrmodels")


def short_hash(content: str | bytes) -> str:
    return sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()[:16]


def is_users_function(function: FunctionType) -> bool:
    # Not `__module__`, which a decorator's wrapper copies from the function that it wraps.
    return is_users_module(function.__globals__.get("__name__"))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of a function, and of the functions and comprehensions within it."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from instructions(instruction.argval)


def code_text(function: FunctionType) -> str:
    """Two hashes of a function, neither of which heeds its comments, docstring, layout or place in its file.

    Bytecode is what really runs, even if the file has been edited since its import. Source serves to
    compare across versions of Python.
    """
    steps = [_step(i) for i in instructions(function.__code__) if i.opname not in ("NOP", "EXTENDED_ARG")]
    arguments = inspect.getargs(function.__code__)
    return f"code {_PYTHON} {short_hash(repr((arguments, steps)))} {_source_hash(function.__code__)}"


def same_text(old: str, new: str) -> bool:
    """Whether two entries of a fingerprint stand for the same thing."""
    if not (old.startswith("code python") and new.startswith("code python")):
        return old == new
    (_, old_python, old_steps, old_source), (_, python, steps, source) = old.split(), new.split()
    return old_steps == steps if old_python == python else old_source == source != "unknown"


def _step(instruction: dis.Instruction) -> tuple[str, str]:
    value = instruction.argval
    if isinstance(value, CodeType):
        value = inspect.getargs(value)
    elif isinstance(value, frozenset):
        value = sorted(map(repr, value))
    elif instruction.opcode in dis.hasjrel:
        value = instruction.arg
    return instruction.opname, repr(value)


def _source_hash(code: CodeType) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(code))
    except (OSError, SyntaxError):
        return "unknown"
    try:
        tree = ast.parse(source)
    except SyntaxError:  # A lambda in the middle of a longer statement.
        return short_hash("".join(source.split()))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return short_hash(ast.unparse(tree))


def globals_used(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that a function reads, and what it takes from the user's other modules."""
    steps = list(instructions(function.__code__))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    used = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
    modules = {name: value for name, value in used.items() if isinstance(value, ModuleType)}
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level = next((s.argval for s in steps[position - 2 : position] if type(s.argval) is int), 0)
            modules |= _import_if_users("." * level + step.argval, function.__globals__.get("__package__"))
    attributes = {s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")}
    pending, seen = sorted(modules.items()), set()
    while pending:
        prefix, module = pending.pop()
        if module not in seen and is_users_module(module.__name__):
            seen.add(module)
            for name in sorted(attributes & vars(module).keys()):
                used[f"{prefix}.{name}"] = value = vars(module)[name]
                if isinstance(value, ModuleType):
                    pending.append((f"{prefix}.{name}", value))
    # __name__ and __file__ depend on how the script was started.
    yield from ((name, used[name]) for name in sorted(used) if not name.endswith("__"))


def _import_if_users(name: str, package: str | None) -> dict[str, ModuleType]:
    """A module that a function imports when called, which may not have happened yet."""
    with suppress(ImportError, ValueError):
        absolute = importlib.util.resolve_name(name, package)
        top = absolute.partition(".")[0]
        if top not in sys.modules:
            spec = importlib.util.find_spec(top)
            if spec is None or (spec.origin and (not spec.has_location or is_library_file(spec.origin))):
                return {}
        elif not is_users_module(top):
            return {}
        return {absolute: importlib.import_module(absolute), top: sys.modules[top]}
    return {}
