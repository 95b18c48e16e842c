"""The application of a study's methods to regions and to groups of backgrounds."""

from collections.abc import Collection
from dataclasses import dataclass

from hepmill.config import schema
from hepmill.errors import InputError, require_known


@dataclass(frozen=True)
class MethodInstance:
    """A `method` applied to `regions`: at most one for counting, and any number for a fit."""

    method: schema.AnyMethod
    regions: tuple[str, ...]

    @property
    def region_label(self) -> str | None:
        """The names of the regions joined by `+`, or None if the study has no regions."""
        return " + ".join(self.regions) or None

    @property
    def is_fit(self) -> bool:
        """Whether the method performs a binned fit."""
        return isinstance(self.method, schema.BestMethod) or self.method.fit


def build_method_instances(settings: schema.StudyConfig) -> dict[str, MethodInstance]:
    """Return the method instances of `settings` by name.

    A method that counts in several regions has one instance in each, named `METHOD@REGION`.
    """
    instances = {}
    for name, method in settings.methods.items():
        instance = MethodInstance(method, _get_regions(settings, method))
        if instance.is_fit or len(instance.regions) < 2:
            instances[name] = instance
            continue
        for region in instance.regions:
            instances[f"{name}@{region}"] = MethodInstance(method, (region,))
    return instances


def group_backgrounds(settings: schema.StudyConfig) -> dict[str, list[str]]:
    """Return the background names of `settings` by group. An ungrouped one forms a group alone."""
    groups: dict[str, list[str]] = {}
    for name, background in settings.backgrounds.items():
        groups.setdefault(background.group or name, []).append(name)
    return groups


def check_methods(settings: schema.StudyConfig, point_names: Collection[str]) -> None:
    """Validate the methods, regions, groups and `point_names` that `settings` refers to."""
    for name, method in settings.methods.items():
        key = f"methods.{name}"
        if isinstance(method, schema.BestMethod):
            _check_candidates(settings, f"{key}.among", method.among)
            continue
        for region in method.regions or ():
            require_known(region, settings.regions, f"{key}.regions", "region")
        if isinstance(method, schema.TrainableMethod):
            _check_trainable_method(key, method, point_names)
    instances = build_method_instances(settings)
    for name in settings.statistics.baseline:
        require_known(name, instances, "statistics.baseline", "method")
    for name in settings.statistics.final:
        require_known(name, instances, "statistics.final", "method")
    groups = group_backgrounds(settings)
    for name in settings.statistics.normalisations:
        require_known(name, groups, "statistics.normalisations", "background or group")


def _get_regions(settings: schema.StudyConfig, method: schema.AnyMethod) -> tuple[str, ...]:
    if isinstance(method, schema.BestMethod):
        return _get_regions(settings, settings.methods[method.among[0]])
    return tuple(dict.fromkeys(method.regions or settings.regions))


def _check_candidates(settings: schema.StudyConfig, key: str, names: list[str]) -> None:
    """Require that the methods `names` are classifiers that fit the same regions."""
    for name in names:
        require_known(name, settings.methods, key, "method")
        method = settings.methods[name]
        if not isinstance(method, schema.TrainableMethod) or isinstance(method, schema.CutsMethod):
            raise InputError(
                f"{key}: {name} is not a classifier: it has kind = {method.kind!r}. Remove it."
            )
        if not method.fit:
            raise InputError(f"{key}: {name} does not fit. Set methods.{name}.fit = true.")
        if _get_regions(settings, method) != _get_regions(settings, settings.methods[names[0]]):
            raise InputError(
                f"{key}: {name} and {names[0]} differ in regions. Give both the same `regions`."
            )


def _check_trainable_method(
    key: str, method: schema.TrainableMethod, point_names: Collection[str]
) -> None:
    if isinstance(method, schema.CutsMethod):
        for point_name in method.fixed:
            require_known(point_name, point_names, f"{key}.fixed", "point")
    for point_name in method.left_out:
        require_known(point_name, point_names, f"{key}.left_out", "point")
    if method.left_out and not method.parameterised:
        raise InputError(
            f"{key}.left_out: needs `parameterised = true`. Add that, or remove left_out."
        )
    if method.parameterised and isinstance(method, schema.CutsMethod):
        raise InputError(f"{key}.parameterised: is not supported with kind = 'cuts'. Remove it.")
