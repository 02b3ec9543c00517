"""Makes a public function of a workflow: each option of its groups becomes a keyword."""

import difflib
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import Field, fields, replace
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple, get_args

from patchspark.errors import OPTIONAL_LIBRARIES, InputError, missing_library, naming_keywords
from patchspark.options.engine import EngineOptions
from patchspark.options.fields import Options, flag_of
from patchspark.result import Result

_SHARED_HELP = {
    "queries": "image files, folders of them, arrays, a batch of arrays, or PIL images",
    "corpus": "a corpus or, for reading, a plain folder of photos: a path or a URI",
    "output": "the folder for the results; without one, nothing is written",
    "overwrite": "replace an earlier result there once this one is complete",
    "since": "an earlier output, which spares the work on the images that it covered",
    "engine": "'threads' (the default), 'spark', or a SparkSession of yours, which stays running",
}


class Keyword(NamedTuple):
    """One option, as a function takes it."""

    parameter: str
    """The function's parameter for the option's group."""
    group: type[Options]
    field: Field[Any]


def published(module: str, name: str) -> Any:
    """The object behind a public name."""
    try:
        found = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_LIBRARIES:
            raise
        return _unavailable(name, error.name)
    return with_keywords(found) if inspect.isfunction(found) else found


def keywords_of(workflow: Callable[..., Any]) -> dict[str, list[Keyword]]:
    """The options that each keyword sets. As with flags, one such as `seed` may serve two groups.

    A list is also known by its flag, so `study` takes `patch_size=[4, 6]`.
    """
    parameters = inspect.signature(workflow).parameters
    first = next(iter(parameters), None)
    keywords: dict[str, list[Keyword]] = {}
    for parameter, group in _groups(parameters.values()):
        for field in fields(group):
            for name in dict.fromkeys([field.name, flag_of(field).strip("-").replace("-", "_")]):
                is_free = name not in parameters or name == first
                if is_free and all(k.field.name == field.name for k in keywords.get(name, [])):
                    keywords.setdefault(name, []).append(Keyword(parameter, group, field))
    return keywords


def with_keywords(workflow: Callable[..., Any]) -> Callable[..., Any]:
    signature, keywords = inspect.signature(workflow), keywords_of(workflow)
    first = next(iter(signature.parameters), None)

    @wraps(workflow)
    def function(*inputs: Any, **given: Any) -> Any:
        # In `upscale("cat.jpg", images=100)` the keyword is the option, not the first parameter.
        names = [name for name in given if name in keywords and (inputs or name != first)]
        options = {name: given.pop(name) for name in names}
        if unknown := [name for name in given if name not in signature.parameters]:
            close = difflib.get_close_matches(unknown[0], [*signature.parameters, *keywords], n=1)
            fix = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{workflow.__name__}() has no keyword {unknown[0]!r}{fix}")
        try:
            call = signature.bind(*inputs, **given)
        except TypeError as error:
            raise TypeError(f"{workflow.__name__}(): {error}") from None
        call.apply_defaults()
        with naming_keywords():
            _set_options(call.arguments, options, keywords)
            result = workflow(*call.args, **call.kwargs)
        if isinstance(result, Result):
            result.settings.update(_settings(call.arguments, keywords))
        return result

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for name, ((_, _, field), *_) in keywords.items()
        if name != first
    ]
    groups = {parameter for parameter, _ in _groups(signature.parameters.values())} - {"engine"}
    plain = [each for each in signature.parameters.values() if each.name not in groups]
    shown = [each.replace(annotation=each.empty) for each in [*plain, *added]]
    function.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
    function.__module__ = "patchspark"
    function.__doc__ = _documented(workflow, [each.name for each in plain], keywords)
    return function


def _groups(parameters: Any) -> Iterator[tuple[str, type[Options]]]:
    for parameter in parameters:
        for kind in get_args(parameter.annotation) or [parameter.annotation]:
            if isinstance(kind, type) and issubclass(kind, Options):
                yield parameter.name, kind


def _set_options(
    arguments: dict[str, Any], options: dict[str, Any], keywords: dict[str, list[Keyword]]
) -> None:
    """A keyword wins over the same option in a group that was given whole."""
    changes: dict[tuple[str, type[Options]], dict[str, Any]] = {}
    for name, value in options.items():
        for parameter, group, field in keywords[name]:
            changes.setdefault((parameter, group), {})[field.name] = value
    for (parameter, group), values in changes.items():
        base = arguments[parameter]
        if base is None:
            base = group()
        elif group is EngineOptions and isinstance(base, str):
            base = EngineOptions(engine=base)
        elif not isinstance(base, group):
            given = " and ".join(f"`{name}`" for name in values)
            raise InputError(f"{given} cannot change a {type(base).__name__} given as {parameter}")
        arguments[parameter] = replace(base, **values)


def _settings(arguments: dict[str, Any], keywords: dict[str, list[Keyword]]) -> dict[str, Any]:
    places = {name: arguments[name] for name in ("corpus", "output") if name in arguments}
    plain = {n: v for n, v in list(arguments.items())[1:] if isinstance(v, str | int | float)}
    return (plain | places) | {
        name: getattr(arguments[parameter], field.name, field.default)
        for name, ((parameter, _, field), *_) in keywords.items()
    }


def _documented(
    workflow: Callable[..., Any], plain: list[str], keywords: dict[str, list[Keyword]]
) -> str:
    """The workflow's own text, with its parameters listed before its example."""
    text, prompt, example = (inspect.getdoc(workflow) or "").partition(">>>")
    lines = [f"{name}\n    {_SHARED_HELP[name]}" for name in plain if name in _SHARED_HELP]
    for name, ((_, _, field), *_) in keywords.items():
        spec = field.metadata["spec"]
        described = spec.help + (f": {', '.join(spec.choices)}" if spec.choices else "")
        value = f" ({spec.metavar})" if spec.metavar else ""
        lines.append(f"{name}{value}, default {field.default!r}\n{_indented(described)}")
    sections = [text.strip()]
    if lines:
        sections.append("Parameters\n----------\n" + "\n".join(lines))
    if prompt:
        sections.append(f"Examples\n--------\n{prompt}{example}")
    return "\n\n".join(sections)


def _indented(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="    ")


def _unavailable(name: str, library: str) -> Callable[..., Any]:
    """Stands in for what needs an extra, so that `help(patchspark)` works without it."""

    def refuse(*inputs: Any, **keywords: Any) -> Any:
        raise missing_library(library)

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not available: {missing_library(library)}."
    return refuse
