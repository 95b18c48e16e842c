"""Validation of a study's expressions on zero events, before any task runs."""

from collections.abc import Iterator

import numpy as np

from hepmill.config import schema
from hepmill.config.expressions import Scope, StrictScope, is_condition, parse_expression
from hepmill.config.loading import add_error_context
from hepmill.config.plugin import Plugin
from hepmill.config.selection import Selection
from hepmill.config.study import ResolvedStudy
from hepmill.errors import InputError
from hepmill.events.functions import bind_functions
from hepmill.events.select import create_empty_rows, validate_selection
from hepmill.formats.features import Columns
from hepmill.learn.backends.registry import get_backend


def check_expressions(study: ResolvedStudy) -> None:
    """Raise an InputError for an invalid object, cut, feature or method in `study`.

    The plug-in runs against its snapshot, as it will in a task.
    """
    selection = study.selection
    with add_error_context(study.path):
        plugin = Plugin(selection.plugin, selection.plugin_name, selection.plugin_files)
        columns = call_plugin(plugin, selection, study.settings)
        if not study.settings.methods:
            return
        rows = create_empty_rows(selection, bind_functions(plugin))
        conditions = {
            name: np.zeros(0, bool)
            for name in columns
            if name not in selection.features or is_condition(rows.get_value(name))
        }
        values = dict.fromkeys(study.settings.signal.scan, 1.0) | columns
        for name, method in study.settings.methods.items():
            # First with conditions as booleans, and then as the numbers in a feature file.
            for scope in (StrictScope(values | conditions), Scope(values)):
                _check_method(f"methods.{name}", method, scope)


def call_plugin(plugin: Plugin, selection: Selection, settings: schema.StudyConfig) -> Columns:
    """Evaluate on zero events all of `selection` and `settings` that may call `plugin`.

    Returns the empty feature columns.
    """
    functions = bind_functions(plugin)
    columns = validate_selection(selection, functions).features
    backgrounds = {f"backgrounds.{name}": item for name, item in settings.backgrounds.items()}
    for key, sample in {"signal": settings.signal, **backgrounds}.items():
        if sample.keep:
            with add_error_context(f"{key}.keep"):
                validate_selection(selection.with_overlap_cut(sample.keep), functions)
    for name, method in settings.methods.items():
        if isinstance(method, schema.TrainableMethod):
            backend = get_backend(method.kind)
            with add_error_context(f"methods.{name}.model"):
                backend.validate_model(backend.select_parameters(method), plugin)
    return columns


def _check_method(table_key: str, method: schema.AnyMethod, scope: Scope) -> None:
    """Evaluate in `scope` the inputs and cuts of `method`, which is the table `table_key`."""
    if isinstance(method, schema.TrainableMethod):
        with add_error_context(f"{table_key}.features"):
            for expression in method.features:
                if np.shape(parse_expression(expression).evaluate(scope)) != (0,):
                    raise InputError(f"`{expression}` reads no feature. Remove it.")
    for key, expression in _iterate_cuts(method):
        with add_error_context(f"{table_key}.{key}"):
            mask = np.asarray(parse_expression(expression).evaluate(scope))
            if mask.dtype != bool or mask.shape != (0,):
                raise InputError(f"`{expression}` is not a condition. Compare a feature.")


def _iterate_cuts(method: schema.AnyMethod) -> Iterator[tuple[str, str]]:
    """Yield the study key and the expression of each fixed cut of `method`."""
    if isinstance(method, schema.CountingMethod):
        yield from (("cuts", cut) for cut in method.cuts)
    elif isinstance(method, schema.CutsMethod):
        for point, cuts in method.fixed.items():
            yield from ((f"fixed.{point}", cut) for cut in cuts)
