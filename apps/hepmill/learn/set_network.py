"""A Keras layer over an event's objects and all their pairs.

It pools by sums and maxima, so it is invariant under permutations within a collection. It reads
only differences of azimuths, so it is also invariant under rotations about the beam.
"""

from typing import Any

import numpy as np

from hepmill.learn.keras_runtime import keras, layers, ops

ENERGY_SCALE_GEV = 100
ENERGY_OFFSET_GEV = 5  # keeps the logarithm finite at 0
# A mass is also expanded in Gaussians around these values, so that a narrow peak is easy to learn.
LOG_MASS_CENTRES = np.log(np.geomspace(50, 320, 9) / ENERGY_SCALE_GEV).astype(np.float32)
LOG_MASS_WIDTH = LOG_MASS_CENTRES[1] - LOG_MASS_CENTRES[0]
TYPICAL_NEIGHBOUR_COUNT = 4  # normalises sums over objects


def _compute_log_energy(energy_gev: Any) -> Any:
    return ops.log((energy_gev + ENERGY_OFFSET_GEV) / ENERGY_SCALE_GEV)


def _expand_log_mass(log_mass: Any) -> Any:
    return ops.exp(-(((log_mass[..., None] - LOG_MASS_CENTRES) / LOG_MASS_WIDTH) ** 2))


def _compute_log_root(square_gev2: Any) -> Any:
    return _compute_log_energy(ops.sqrt(ops.maximum(square_gev2, 0)))


# Saved models hold this class's module and name, its arguments' names, and the names of the
# attributes that are layers.
@keras.saving.register_keras_serializable("hepmill")
class ObjectSet(layers.Layer):
    """Maps [event, object, (pt, eta, phi, mass)] to [event, 4 * width]. Padding has pt = 0.

    `counts` is the number of objects from each collection, and `width` that of the pair layers.
    """

    def __init__(self, counts: list[int], width: int, **options: Any) -> None:
        super().__init__(**options)
        self.counts = counts
        self.width = width
        one_hot = np.eye(sum(counts), dtype=np.float32)
        self.first_indices, self.second_indices = np.triu_indices(sum(counts), 1)
        # The shapes are [pair, object] and [object, collection].
        self.pair_membership = one_hot[self.first_indices] + one_hot[self.second_indices]
        self.collection_labels = np.repeat(np.eye(len(counts), dtype=np.float32), counts, axis=0)
        self.member = layers.Dense(width)
        self.pair = [layers.Dense(width), layers.Dense(width, activation="relu")]
        self.object = [layers.Dense(2 * width, activation="relu") for _ in range(2)]

    @property
    def activations_per_row(self) -> int:
        """The approximate number of intermediate values."""
        return self.width * (3 * len(self.first_indices) + 6 * sum(self.counts))

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that Keras stores."""
        return super().get_config() | {"counts": list(self.counts), "width": self.width}

    def build(self, shape: tuple[int, ...]) -> None:
        """Create the weights for inputs of `shape`."""
        self.call(ops.ones((1, *shape[1:])))

    def compute_pair_features(self, objects: Any) -> Any:
        """Return the kinematics of each pair of `objects`, as [event, pair, feature].

        The features are the logarithms of the mass and of a distance, cos Δφ, the logarithms of the
        pT and of the transverse mass, and the expanded mass. Only positive terms are summed: in
        float32, E² − p² would depend on the device's rounding.
        """
        pt_1, eta_1, phi_1, mass_1 = ops.unstack(ops.take(objects, self.first_indices, 1), axis=2)
        pt_2, eta_2, phi_2, mass_2 = ops.unstack(ops.take(objects, self.second_indices, 1), axis=2)
        delta_eta = eta_1 - eta_2
        delta_phi = phi_1 - phi_2
        pt_product = 4 * pt_1 * pt_2
        p_1 = pt_1 * ops.cosh(eta_1)
        p_2 = pt_2 * ops.cosh(eta_2)
        energy_product = ops.sqrt(p_1**2 + mass_1**2) * ops.sqrt(p_2**2 + mass_2**2)
        numerator = (mass_1 * p_2) ** 2 + (mass_2 * p_1) ** 2 + (mass_1 * mass_2) ** 2
        mass_term = ops.divide_no_nan(numerator, energy_product + p_1 * p_2)  # E₁E₂ − |p₁||p₂|
        haversine = ops.sin(delta_phi / 2) ** 2
        cos_delta_phi = ops.cos(delta_phi)
        massless_term = pt_product * (ops.sinh(delta_eta / 2) ** 2 + haversine)
        log_mass = _compute_log_root(mass_1**2 + mass_2**2 + 2 * mass_term + massless_term)
        log_distance = ops.log(delta_eta**2 + 4 * haversine + 0.1) / 2
        log_pt = _compute_log_root((pt_1 - pt_2) ** 2 + pt_product * ops.cos(delta_phi / 2) ** 2)
        log_transverse_mass = _compute_log_root(pt_product * haversine)
        scalars = ops.stack([log_mass, log_distance, cos_delta_phi, log_pt, log_transverse_mass], 2)
        return ops.concatenate([scalars, _expand_log_mass(log_mass)], 2)

    def call(self, objects: Any) -> Any:
        """Return the sum and the maximum over `objects` of their embeddings."""
        pt, eta, _, mass = ops.unstack(objects, axis=2)
        is_present = ops.cast(pt > 0, objects.dtype)
        expanded_mass = _expand_log_mass(_compute_log_energy(mass))
        scalars = [_compute_log_energy(pt), ops.abs(eta) / 2, _compute_log_energy(mass) / 2]
        labels = is_present[..., None] * self.collection_labels
        object_features = ops.concatenate([ops.stack(scalars, 2), expanded_mass, labels], 2)

        pairs = self.pair[0](self.compute_pair_features(objects))
        pairs = pairs + ops.matmul(self.pair_membership, self.member(object_features))
        is_pair = ops.cast(ops.matmul(is_present, self.pair_membership.T) > 1.5, objects.dtype)
        pairs = self.pair[1](ops.relu(pairs)) * is_pair[..., None]

        messages = ops.matmul(self.pair_membership.T / TYPICAL_NEIGHBOUR_COUNT, pairs)
        hidden = self.object[0](ops.concatenate([object_features, messages], 2))
        embeddings = self.object[1](hidden) * is_present[..., None]
        pooled = [ops.sum(embeddings, 1) / TYPICAL_NEIGHBOUR_COUNT, ops.max(embeddings, 1)]
        return ops.concatenate(pooled, 1)
