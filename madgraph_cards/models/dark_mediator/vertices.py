from .couplings import TO_DARK_MATTER, TO_GLUONS, TO_QUARKS
from .lorentz import AXIAL, VECTOR
from .object_library import Vertex
from .particles import g, quarks, xd, y1

terms = [([xd.anti(), xd, y1], "1", AXIAL, TO_DARK_MATTER)]
for quark in quarks:
    pair = [quark.anti(), quark]
    terms.append(([*pair, g], "T(3,2,1)", VECTOR, TO_GLUONS))
    terms.append(([*pair, y1], "Identity(1,2)", AXIAL, TO_QUARKS))

for number, (legs, colour, structure, coupling) in enumerate(terms, 1):
    parts = {"color": [colour], "lorentz": [structure], "couplings": {(0, 0): coupling}}
    Vertex(name=f"V_{number}", particles=legs, **parts)
