from .object_library import Particle
from .parameters import MB, MT, MXD, MY1, WY1, ZERO

STABLE = {"width": ZERO}
UP, DOWN = ({"spin": 2, "color": 3, "charge": thirds / 3, **STABLE} for thirds in (2, -1))

quarks = [
    Particle(name="d", antiname="d~", pdg_code=1, mass=ZERO, **DOWN),
    Particle(name="u", antiname="u~", pdg_code=2, mass=ZERO, **UP),
    Particle(name="s", antiname="s~", pdg_code=3, mass=ZERO, **DOWN),
    Particle(name="c", antiname="c~", pdg_code=4, mass=ZERO, **UP),
    Particle(name="b", antiname="b~", pdg_code=5, mass=MB, **DOWN),
    Particle(name="t", antiname="t~", pdg_code=6, mass=MT, **UP),
]
g = Particle(name="g", antiname="g", pdg_code=21, spin=3, color=8, mass=ZERO, **STABLE)
xd = Particle(name="xd", antiname="xd~", pdg_code=5000521, spin=2, color=1, mass=MXD, **STABLE)
y1 = Particle(name="y1", antiname="y1", pdg_code=5000001, spin=3, color=1, mass=MY1, width=WY1)
