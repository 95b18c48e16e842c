from .object_library import Particle
from .parameters import MZP, WZP, ZERO

LIGHT = {"mass": ZERO, "width": ZERO}
QUARK, LEPTON = {"spin": 2, "color": 3, **LIGHT}, {"spin": 2, "color": 1, "charge": -1, **LIGHT}

zp = Particle(name="zp", antiname="zp", pdg_code=9900032, spin=3, color=1, mass=MZP, width=WZP)
g = Particle(name="g", antiname="g", pdg_code=21, spin=3, color=8, **LIGHT)
fermions = [
    Particle(name="e-", antiname="e+", pdg_code=11, **LEPTON),
    Particle(name="mu-", antiname="mu+", pdg_code=13, **LEPTON),
    Particle(name="u", antiname="u~", pdg_code=2, charge=2 / 3, **QUARK),
    Particle(name="c", antiname="c~", pdg_code=4, charge=2 / 3, **QUARK),
    Particle(name="d", antiname="d~", pdg_code=1, charge=-1 / 3, **QUARK),
    Particle(name="s", antiname="s~", pdg_code=3, charge=-1 / 3, **QUARK),
]
