"""The record types of the UFO format. Each record adds itself to its type's list."""

all_particles, all_parameters, all_vertices, all_couplings = [], [], [], []
all_lorentz, all_orders, all_functions = [], [], []


class Record:
    registry = None
    require_args = ()

    def __init__(self, **fields):
        self.__dict__.update(fields)
        self.registry.append(self)

    def get(self, name):
        return getattr(self, name)

    def get_all(self):
        return self.__dict__

    def __repr__(self):
        return self.name


class Particle(Record):
    registry = all_particles

    def __init__(self, **fields):
        labels = {"texname": fields["name"], "antitexname": fields["antiname"]}
        line = {1: "dashed", 2: "straight", 3: "curly"}[fields["spin"]]
        usual = {"charge": 0, "line": line, "propagating": True, "GhostNumber": 0}
        super().__init__(**{**usual, **labels, **fields})

    def anti(self):
        return Particle(
            name=self.antiname,
            antiname=self.name,
            pdg_code=-self.pdg_code,
            spin=self.spin,
            color=-self.color,
            charge=-self.charge,
            mass=self.mass,
            width=self.width,
        )


class Parameter(Record):
    registry = all_parameters

    def __init__(self, **fields):
        nature = "external" if "lhablock" in fields else "internal"
        usual = {"nature": nature, "type": "real", "texname": fields["name"]}
        super().__init__(**{**usual, "lhablock": None, "lhacode": None, **fields})


class Vertex(Record):
    registry = all_vertices


class Coupling(Record):
    registry = all_couplings


class Lorentz(Record):
    registry = all_lorentz


class CouplingOrder(Record):
    registry = all_orders
    perturbative_expansion = 0


class Function(Record):
    registry = all_functions
