from .couplings import BY_COLOUR, STRONG
from .lorentz import CURRENT
from .object_library import Vertex
from .particles import fermions, g, zp


def current(pair, boson, colour, coupling):
    Vertex(
        name=f"V_{pair[1].pdg_code}_{boson.name}",
        particles=[*pair, boson],
        color=[colour],
        lorentz=[CURRENT],
        couplings={(0, 0): coupling},
    )


for fermion in fermions:
    pair, is_quark = [fermion.anti(), fermion], fermion.color == 3
    current(pair, zp, "Identity(1,2)" if is_quark else "1", BY_COLOUR[fermion.color])
    if is_quark:  # MadGraph tells colour from anticolour by this vertex
        current(pair, g, "T(3,2,1)", STRONG)
