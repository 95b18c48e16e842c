"""A neutral boson zp, with one vector coupling to quarks and one to charged leptons.

    L = zp_mu (gq sum of q~ gamma^mu q + gl sum of l~ gamma^mu l)

It has no Z or photon, so p p > zp > l+ l- leaves out the interference with them.
"""

from . import coupling_orders, couplings, function_library, lorentz, parameters, particles, vertices
from .object_library import *  # noqa: F403

gauge = [0, 1]
