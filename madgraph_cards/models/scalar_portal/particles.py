from . import parameters as P
from .object_library import Particle

MASSLESS = {"mass": P.ZERO, "width": P.ZERO}
QUARK = {"spin": 2, "color": 3}
SCALAR = {"spin": 1, "color": 1}

g = Particle(name="g", antiname="g", pdg_code=21, spin=3, color=8, **MASSLESS)
d = Particle(name="d", antiname="d~", pdg_code=1, charge=-1 / 3, **QUARK, **MASSLESS)
u = Particle(name="u", antiname="u~", pdg_code=2, charge=2 / 3, **QUARK, **MASSLESS)
s = Particle(name="s", antiname="s~", pdg_code=3, charge=-1 / 3, **QUARK, **MASSLESS)
c = Particle(name="c", antiname="c~", pdg_code=4, charge=2 / 3, **QUARK, **MASSLESS)
b = Particle(name="b", antiname="b~", pdg_code=5, charge=-1 / 3, mass=P.MB, width=P.ZERO, **QUARK)
ANTIQUARKS = {quark: quark.anti() for quark in (d, u, s, c, b)}

h = Particle(name="h", antiname="h", pdg_code=25, mass=P.MH, width=P.WH, **SCALAR)
s1 = Particle(name="s1", antiname="s1", pdg_code=9000006, mass=P.MS1, width=P.WS1, **SCALAR)
s2 = Particle(name="s2", antiname="s2", pdg_code=9000005, mass=P.MS2, width=P.WS2, **SCALAR)
# Detector cards treat the lightest neutralino's id as invisible.
xd = Particle(name="xd", antiname="xd", pdg_code=1000022, mass=P.MXD, width=P.ZERO, **SCALAR)
