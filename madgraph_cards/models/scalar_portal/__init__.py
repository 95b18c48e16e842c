"""UFO model for Eq. 1 of Arganda, Epele, Mileo and Morales (IFT-UAM/CSIC-23-60).

    L = (Cgg / Lambda) s1 G G + (M122 / 2) s1 s2 s2 + (M2hh / 2) s2 h h + (M2xx / 2) s2 xd xd

s1 is the heavy scalar, s2 the intermediate one and xd the dark matter. Of the Standard Model it
holds QCD with five quarks, and the Higgs boson with its coupling to b quarks.
"""

from . import coupling_orders, couplings, function_library, lorentz, parameters, particles, vertices
from .object_library import (
    all_couplings,
    all_functions,
    all_lorentz,
    all_orders,
    all_parameters,
    all_particles,
    all_vertices,
)

gauge = [0, 1]
__version__ = "1.0"
