from . import couplings as C
from . import lorentz as L
from .object_library import Vertex, all_vertices
from .particles import ANTIQUARKS, b, g, h, s1, s2, xd

FOUR_GLUON_COLOURS = ["f(-1,1,2)*f(3,4,-1)", "f(-1,1,3)*f(2,4,-1)", "f(-1,1,4)*f(2,3,-1)"]


def vertex(particles, colours, structures, coupling):
    """The sum over i of colours[i] * structures[i] * coupling."""
    Vertex(
        name=f"V_{len(all_vertices) + 1}",
        particles=particles,
        color=colours,
        lorentz=structures,
        couplings={(i, i): coupling for i in range(len(colours))},
    )


# The four terms of Eq. 1
vertex([g, g, s1], ["Identity(1,2)"], [L.VVS], C.GG_S1)
vertex([s1, s2, s2], ["1"], [L.SSS], C.S1_S2_S2)
vertex([s2, h, h], ["1"], [L.SSS], C.S2_H_H)
vertex([s2, xd, xd], ["1"], [L.SSS], C.S2_XD_XD)

# The non-abelian part of s1 G G, which a matrix-element jet needs
vertex([g, g, g, s1], ["f(1,2,3)"], [L.VVVS], C.GGG_S1)
vertex([g, g, g, g, s1], FOUR_GLUON_COLOURS, L.VVVVS, C.GGGG_S1)

# The Standard Model
vertex([ANTIQUARKS[b], b, h], ["Identity(1,2)"], [L.FFS], C.BBH)
vertex([g, g, g], ["f(1,2,3)"], [L.VVV], C.GGG)
vertex([g, g, g, g], FOUR_GLUON_COLOURS, L.VVVV, C.GGGG)
for quark, antiquark in ANTIQUARKS.items():
    vertex([antiquark, quark, g], ["T(3,2,1)"], [L.FFV], C.QQG)
