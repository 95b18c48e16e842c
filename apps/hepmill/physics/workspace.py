"""Binned yields, and their likelihood as a HistFactory workspace."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

# Names in the workspace.
SIGNAL_STRENGTH = "mu"
SYSTEMATIC = "systematic"
SIGNAL_SAMPLE = "signal"

FACTOR_BOUNDS = [1e-4, 1e4]
# pyhf's default ends at 10, which a bin with few simulated events can need to exceed.
STATERROR_BOUNDS = [1e-10, 1e4]
# pyhf's default of ±5 standard deviations would inflate any Z that is larger.
PULL_BOUNDS: list[float] = [-100, 100]

type JsonObject = dict[str, Any]  # in pyhf's workspace schema


@dataclass(frozen=True)
class BinnedYields:
    """The expected events in the bins of one or more regions.

    Parameters
    ----------
    samples
        The names of the signal and of each group of backgrounds.
    regions
        The region of each bin. A region's bins are adjacent, with the most signal-like first.
    expected
        The expected events, of shape ``(samples, bins)``.
    variance
        The MC statistical variance of each bin's total background, in events squared, of shape
        ``(bins,)``.
    normalisations
        The relative normalisation uncertainty of each group of backgrounds that has one.

    Examples
    --------
    >>> expected = np.array([[5.0, 2.0], [10.0, 40.0]])
    >>> yields = BinnedYields(["signal", "top"], ["ee", "mumu"], expected, np.ones(2), {})
    >>> yields.scale_luminosity(2).drop_region("ee").expected.tolist()
    [[4.0], [80.0]]
    """

    samples: list[str]
    regions: list[str]
    expected: np.ndarray
    variance: np.ndarray
    normalisations: Mapping[str, float]

    @property
    def channels(self) -> list[str]:
        """The distinct regions, in order. Each is a channel of the workspace."""
        return list(dict.fromkeys(self.regions))

    def get_region_mask(self, region: str) -> np.ndarray:
        """Return which bins belong to a region.

        Parameters
        ----------
        region
            One of `channels`.

        Returns
        -------
        numpy.ndarray
            A boolean mask of shape ``(bins,)``.
        """
        return np.array(self.regions) == region

    def list_correlation_models(self, systematic: float) -> tuple[bool, ...]:
        """List the values of `is_correlated` that give different likelihoods.

        Parameters
        ----------
        systematic
            The relative uncertainty of the total background.

        Returns
        -------
        tuple of bool
            ``(True, False)`` for several bins and a non-zero `systematic`, else ``(True,)``.
        """
        return (True, False) if systematic and len(self.regions) > 1 else (True,)

    def scale_luminosity(self, factor: float) -> Self:
        """Scale the yields to another integrated luminosity, with the same simulated events.

        Parameters
        ----------
        factor
            The ratio of the new luminosity to the present one.

        Returns
        -------
        BinnedYields
            A copy with `expected` multiplied by `factor`, and `variance` by its square.
        """
        return replace(self, expected=factor * self.expected, variance=factor**2 * self.variance)

    def drop_mc_uncertainty(self) -> Self:
        """Remove the MC statistical uncertainty.

        Returns
        -------
        BinnedYields
            A copy whose `variance` is 0.
        """
        return replace(self, variance=np.zeros(len(self.regions)))

    def drop_region(self, region: str) -> Self:
        """Remove a region.

        Parameters
        ----------
        region
            One of `channels`.

        Returns
        -------
        BinnedYields
            A copy without the bins of `region`.
        """
        is_kept = ~self.get_region_mask(region)
        return replace(
            self,
            regions=[name for name in self.regions if name != region],
            expected=self.expected[:, is_kept],
            variance=self.variance[is_kept],
        )


def build_workspace(yields: BinnedYields, systematic: float, *, is_correlated: bool) -> JsonObject:
    r"""Build a HistFactory workspace whose observations are the expected background.

    The systematic uncertainty :math:`\Delta` is a free factor on all backgrounds, measured by a
    control channel of :math:`1 / \Delta^2` events. For one bin, that is exactly the likelihood of
    :func:`~hepmill.physics.significance.compute_significance`, whereas a ``normsys`` modifier
    would overstate :math:`Z` by up to 7%.

    Parameters
    ----------
    yields
        The expected events. Their `variance` becomes a ``staterror`` modifier, and their
        `normalisations` become ``normsys`` modifiers.
    systematic
        The relative uncertainty :math:`\Delta` of the total background.
    is_correlated
        Whether one factor scales all bins. Otherwise each bin has an independent one.

    Returns
    -------
    dict
        The specification for ``pyhf.Workspace``. Its parameter of interest is ``mu``.

    Examples
    --------
    >>> yields = BinnedYields(["s", "b"], ["SR"], np.array([[5.0], [10.0]]), np.zeros(1), {})
    >>> build_workspace(yields, 0.5, is_correlated=True)["observations"]
    [{'name': 'SR', 'data': [10.0]}, {'name': 'control of systematic', 'data': [4.0]}]
    """
    factors = _build_systematic_factors(yields, is_correlated=is_correlated) if systematic else []
    channels = [_build_channel(yields, region, factors) for region in yields.channels]
    channels += [_build_control_channel(factor, systematic) for factor in factors]
    config = {"poi": SIGNAL_STRENGTH, "parameters": _build_bounds(yields, systematic, factors)}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": [_build_observation(channel) for channel in channels],
        "measurements": [{"name": "expected", "config": config}],
    }


@dataclass(frozen=True)
class _SystematicFactor:
    """A free factor on the backgrounds of `regions`, with `size` independent components."""

    name: str
    modifier_type: str
    regions: list[str]
    size: int

    @property
    def modifier(self) -> JsonObject:
        return _build_modifier(self.name, self.modifier_type)


def _build_systematic_factors(
    yields: BinnedYields, *, is_correlated: bool
) -> list[_SystematicFactor]:
    if is_correlated:
        return [_SystematicFactor(SYSTEMATIC, "normfactor", yields.channels, size=1)]
    return [
        _SystematicFactor(
            f"{SYSTEMATIC} {region}", "shapefactor", [region], size=yields.regions.count(region)
        )
        for region in yields.channels
    ]


def _get_staterror_name(region: str) -> str:
    return f"simulation {region}"


def _get_normsys_name(sample: str) -> str:
    return f"normalisation {sample}"


def _build_modifier(name: str, modifier_type: str, data: Any = None) -> JsonObject:
    return {"name": name, "type": modifier_type, "data": data}


def _build_channel(
    yields: BinnedYields, region: str, factors: list[_SystematicFactor]
) -> JsonObject:
    in_region = yields.get_region_mask(region)
    signal, *backgrounds = yields.expected[:, in_region]
    signal_strength = _build_modifier(SIGNAL_STRENGTH, "normfactor")
    samples = [{"name": SIGNAL_SAMPLE, "data": signal.tolist(), "modifiers": [signal_strength]}]
    # pyhf adds the samples' errors in quadrature, into one parameter per bin.
    mc_errors = np.sqrt(yields.variance[in_region] / len(backgrounds)).tolist()
    for name, expected in zip(yields.samples[1:], backgrounds, strict=True):
        modifiers = [factor.modifier for factor in factors if region in factor.regions]
        if any(mc_errors):
            modifiers.append(_build_modifier(_get_staterror_name(region), "staterror", mc_errors))
        if uncertainty := yields.normalisations.get(name):
            shifts = {"hi": 1 + uncertainty, "lo": 1 / (1 + uncertainty)}
            modifiers.append(_build_modifier(_get_normsys_name(name), "normsys", shifts))
        samples.append({"name": name, "data": expected.tolist(), "modifiers": modifiers})
    return {"name": region, "samples": samples}


def _build_control_channel(factor: _SystematicFactor, systematic: float) -> JsonObject:
    data = [systematic**-2] * factor.size
    sample = {"name": "control", "data": data, "modifiers": [factor.modifier]}
    return {"name": f"control of {factor.name}", "samples": [sample]}


def _build_observation(channel: JsonObject) -> JsonObject:
    backgrounds = [
        sample["data"] for sample in channel["samples"] if sample["name"] != SIGNAL_SAMPLE
    ]
    return {"name": channel["name"], "data": np.sum(backgrounds, axis=0).tolist()}


def _build_bounds(
    yields: BinnedYields, systematic: float, factors: list[_SystematicFactor]
) -> list[JsonObject]:
    bounds = {SIGNAL_STRENGTH: [[0, _compute_max_signal_strength(yields, systematic)]]}
    for factor in factors:
        bounds[factor.name] = [FACTOR_BOUNDS] * factor.size
    for region in yields.channels:
        if yields.variance[yields.get_region_mask(region)].any():
            bounds[_get_staterror_name(region)] = [STATERROR_BOUNDS] * yields.regions.count(region)
    for sample in yields.samples[1:]:
        if yields.normalisations.get(sample):
            bounds[_get_normsys_name(sample)] = [PULL_BOUNDS]
    return [{"name": name, "bounds": intervals} for name, intervals in bounds.items()]


def _compute_max_signal_strength(yields: BinnedYields, systematic: float) -> float:
    """Return a bound far above any limit: fifty standard deviations of the most sensitive bin."""
    background = yields.expected[1:].sum(0)
    relative_variance = systematic**2 + max(yields.normalisations.values(), default=0) ** 2
    total_variance = 1 + background + yields.variance + relative_variance * background**2
    sensitivity = yields.expected[0] / np.sqrt(total_variance)
    return max(50 / max(float(sensitivity.max()), 1e-12), 10)
