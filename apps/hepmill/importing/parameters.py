"""The model parameters that a `set` or `compute_widths` command addresses."""

from collections import Counter

from hepmill.config.cards.madgraph import ProcessCard
from hepmill.errors import InputError, suggest_name
from hepmill.generation.madgraph_query import Answer, query_default_madgraph


class ModelParameters:
    """Finds the study keys of the parameters of `process_card`'s model.

    A key is a lower-case name or BLOCK_ID. Only the latter can address a restricted parameter.
    """

    def __init__(self, process_card: ProcessCard) -> None:
        self._process_card = process_card
        model_names = process_card.model.names
        self.names = [name.lower() for name in model_names.parameters]
        counts = Counter(self.names)
        self._rows = list(zip(self.names, model_names.entries, strict=True))
        self._keys = {entry: name if counts[name] == 1 else entry for name, entry in self._rows}

    def find_by_name(self, name: str) -> list[str]:
        """Return the keys of all parameters with the lower-case `name`, as MadGraph sets all."""
        if name not in self.names:
            hint = suggest_name(name, self.names)
            raise InputError(f"the model has no parameter {name!r}. {hint}")
        return [self._keys[entry] for other_name, entry in self._rows if other_name == name]

    def find_by_id(self, block: str, code: list[str]) -> str:
        """Return the key of the entry `code` of `block`."""
        if (entry := "_".join((block, *code))) in self._keys:
            return entry
        raise InputError(
            f"the model has no free parameter at {block} {' '.join(code)}, so MadGraph would "
            "ignore the value. Correct the block or the id, or remove the line."
        )

    def list_aliases(self, key: str) -> list[str]:
        """Return all keys of the parameter `key`."""
        return [alias for pair in self._keys.items() if key in pair for alias in pair]

    def list_block(self, block: str) -> list[str]:
        """Return the keys of the parameters of `block` that the model's restriction leaves free."""
        parameters = self._query_madgraph().free_parameters
        keys = [
            self._keys[self.find_by_id(block, list(map(str, parameter.code)))]
            for parameter in parameters
            if parameter.block.lower() == block
        ]
        if not keys:
            hint = suggest_name(block, {parameter.block.lower() for parameter in parameters})
            raise InputError(f"the model has no free parameter in the block {block!r}. {hint}")
        return keys

    def find_widths(self, particle: str) -> list[str]:
        """Return the keys of the widths of `particle`: a name, a PDG id or `all`."""
        if particle == "all":
            return self.list_block("decay")
        if not particle.lstrip("-").isdigit():
            pdg_ids = self._query_madgraph().particle_ids
            if particle not in pdg_ids:
                hint = suggest_name(particle, pdg_ids)
                raise InputError(f"the model has no particle {particle!r}. {hint}")
            particle = str(pdg_ids[particle])
        return [self.find_by_id("decay", [particle.lstrip("-")])]

    def get_default(self, key: str) -> float:
        """Return the value of the parameter `key` in the model's default card."""
        for parameter in self._query_madgraph().free_parameters:
            entry = "_".join(map(str, (parameter.block.lower(), *parameter.code)))
            if entry in self.list_aliases(key):
                return parameter.value
        raise InputError(f"the model's restriction fixes {key}. Remove the line.")

    def _query_madgraph(self) -> Answer:
        if answer := query_default_madgraph(self._process_card):
            return answer
        raise InputError("this line needs MadGraph. Run `hepmill toolchain install` first.")
