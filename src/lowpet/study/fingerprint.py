"""Fingerprints of code and of input files. As rule parameters, they make Snakemake rerun exactly what changed."""

import ast
import hashlib
import inspect
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from lowpet.methods import all_methods
from lowpet.methods._base import Method

_PACKAGE = Path(__file__).parents[1]


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def module_file(name: str) -> Path | None:
    """The source of one of lowpet's modules. The top one holds only the version and lazy names, so it has none."""
    path = _PACKAGE.parent.joinpath(*name.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py") if name.startswith("lowpet.") else ()
    return next((file for file in files if file.is_file()), None)


class _Meaning(ast.NodeTransformer):
    """Drops docstrings and type annotations, and lists the imports and the names that the rest uses."""

    def __init__(self) -> None:
        self.imports: list[tuple[str | None, set[str]]] = []  # the name that a lazy one binds, and the modules
        self.used: set[str | None] = {None}

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """A field's annotation is kept, since it can limit a setting, but it makes no lazy import happen."""
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.used.add(node.id)
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        for alias in node.names:
            modules = (
                {alias.name} if isinstance(node, ast.Import) else {f"{node.module}.{alias.name}", str(node.module)}
            )
            self.imports.append(((alias.asname or alias.name.partition(".")[0]) if node.is_lazy else None, modules))
        return node

    visit_ImportFrom = visit_Import


@cache
def _parsed(source: Path) -> tuple[str, frozenset[Path]]:
    meaning = _Meaning()
    code = ast.unparse(meaning.visit(ast.parse(source.read_bytes())))
    if (kernels := source.with_suffix(".cu")).is_file():
        code += " ".join(re.sub(r"//.*", "", kernels.read_text("utf-8")).split())
    if source.with_suffix(".html").is_file():
        code += "".join(
            path.read_text("utf-8")
            for path in sorted(source.parent.iterdir())
            if path.suffix in (".html", ".js", ".yaml")
        )
    loaded = {module for name, modules in meaning.imports if name in meaning.used for module in modules}
    registered = source.parent.glob("*/listmode_reader.py") if source.name == "listmode.py" else ()
    return _digest([code]), frozenset([*filter(None, map(module_file, loaded)), *registered])


@cache
def code_fingerprint(*sources: Path) -> str:
    """Of these files and every lowpet module that they import, however indirectly. Comments and layout do not count."""
    reached, waiting = set(), list(sources)
    while waiting:
        if (source := waiting.pop()) not in reached:
            reached.add(source)
            waiting += _parsed(source)[1]
    return _digest(sorted(_parsed(source)[0] for source in reached))


def job_settings(script: Path, values: dict[str, Any]) -> str:
    """All that decides a job's result, its code and that of its method included, as one text.

    Snakemake compares parameters as a set of values without their names, so it would miss two that swap.
    """
    sources = _method_sources(values["method"]["method"]) if "method" in values else ()
    return json.dumps(values | {"code": code_fingerprint(script, *sources)})


@cache
def _method_sources(name: str) -> list[Path]:
    return [Path(inspect.getfile(kind)) for kind in all_methods()[name].__mro__ if issubclass(kind, Method)]


def file_fingerprint(paths: Iterable[Path]) -> str:
    """Sizes and times. Snakemake itself notices only a file that is newer, not one replaced by an older."""
    files = [
        file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()
    ]
    return _digest((file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@cache
def shipped_fingerprint(method: str) -> str:
    """Of the model that comes with a method, if one does. It goes by content, since reinstalling changes the time."""
    path = getattr(all_methods()[method], "shipped", None)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path and path.is_file() else ""
