"""Writes `patchspark/__init__.pyi`, from which editors complete the verbs' keywords.

The keywords are made at run time from the option groups, so their types are copied from there.
"""

import ast
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin

import patchspark
from patchspark.api.corpus import METHODS
from patchspark.api.functions import keywords_of

STUB = Path(patchspark.__file__).with_suffix(".pyi")
HEADER = """# Written by tools/write_stub.py, from the workflows and their option groups.
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack
from patchspark.api.corpus import Corpus as _Corpus
"""


class Stub:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.groups: dict[tuple[str, ...], str] = {}
        self.classes: list[str] = []
        self.functions: list[str] = []
        self.methods: list[str] = []

    def add_function(self, name: str, workflow: Any) -> None:
        module = ast.parse(inspect.getsource(sys.modules[workflow.__module__]))
        node = next(each for each in module.body if getattr(each, "name", None) == name)
        arguments, keywords = node.args, keywords_of(workflow)
        node.body = [ast.Expr(ast.Constant(...))]
        arguments.defaults = [ast.Constant(...) for _ in arguments.defaults]
        arguments.kw_defaults = [each and ast.Constant(...) for each in arguments.kw_defaults]
        self._import_names(node, module, workflow.__module__)
        if arguments.args and arguments.args[0].arg in keywords:
            arguments.posonlyargs, arguments.args = arguments.args[:1], arguments.args[1:]
        if keywords:
            kind = self._keywords_class(name, keywords)
            arguments.kwarg = ast.arg("keywords", ast.Name(f"Unpack[{kind}]"))
        self.functions.append(ast.unparse(node))
        if name in METHODS:
            at = [each.arg for each in arguments.kwonlyargs].index("corpus")
            del arguments.kwonlyargs[at], arguments.kw_defaults[at]
            (arguments.posonlyargs or arguments.args).insert(0, ast.arg("self"))
            self.methods.append("    " + ast.unparse(node).replace(":\n    ...", ": ..."))

    def _import_names(self, node: ast.AST, module: ast.Module, home: str) -> None:
        statements = {
            alias.asname or alias.name: ast.unparse(type(each)(**vars(each) | {"names": [alias]}))
            for each in ast.walk(module)
            if isinstance(each, ast.Import | ast.ImportFrom)
            for alias in each.names
        }
        for each in list(ast.walk(node)):
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                self._import_names(ast.parse(each.value), module, home)
            elif isinstance(each, ast.Name) and each.id not in patchspark._HOMES:
                if each.id in statements:
                    self.imports.add(statements[each.id])
                elif hasattr(sys.modules[home], each.id):
                    self.imports.add(f"from {home} import {each.id}")

    def _keywords_class(self, function: str, keywords: dict[str, Any]) -> str:
        lines: dict[str, list[str]] = {}
        for name, ((_, group, field), *_) in keywords.items():
            lines.setdefault(group.__name__, []).append(f"    {name}: {_accepted(field.type)}")
        bases = []
        for group, declared in lines.items():
            if tuple(declared) not in self.groups:
                earlier = sum(
                    name.rstrip("23456789") == f"_{group}" for name in self.groups.values()
                )
                name = self.groups[tuple(declared)] = f"_{group}{earlier + 1 if earlier else ''}"
                self.classes.append(
                    "\n".join([f"class {name}(TypedDict, total=False):", *declared])
                )
            bases.append(self.groups[tuple(declared)])
        if len(bases) == 1:
            return bases[0]
        name = f"_{function.title().replace('_', '')}Keywords"
        self.classes.append(f"class {name}({', '.join(bases)}): ...")
        return name


def _accepted(kind: Any) -> str:
    """An option's type as a caller may give it: any sequence for a tuple, or one value alone."""
    if get_origin(kind) is tuple:
        item = _accepted(get_args(kind)[0]).split(" | ")[-1]
        return f"Sequence[{item}]" if "[" in item else f"{item} | Sequence[{item}]"
    if members := [] if get_origin(kind) is not type(int | str) else get_args(kind):
        return " | ".join(_accepted(each).split(" | ")[-1] for each in members)
    if kind is type(None):
        return "None"
    return inspect.formatannotation(kind).replace("collections.abc.", "").replace("typing.", "")


def stub_text() -> str:
    stub = Stub()
    for name, home in sorted(patchspark._HOMES.items()):
        found = getattr(import_module(f"patchspark.{home}"), name)
        if inspect.isfunction(found):
            stub.add_function(name, found)
        elif name != "Corpus":
            stub.imports.add(f"from patchspark.{home} import {name} as {name}")
    parts = [HEADER, *sorted(stub.imports), "__version__: str", *stub.classes, *stub.functions]
    text = "\n".join([*parts, "class Corpus(_Corpus):", *stub.methods])
    for step in (["check", "--select=I,F401,F811,UP037", "--fix-only", "--quiet"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--stdin-filename", str(STUB)]
        text = subprocess.run(
            command, input=text, text=True, stdout=subprocess.PIPE, check=True
        ).stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub_text())
