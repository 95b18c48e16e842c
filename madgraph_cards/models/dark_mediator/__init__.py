"""Dirac dark matter xd, and a mediator y1 with axial couplings to it and to all quarks.

    L = y1_mu (gDM xd~ gamma^mu gamma5 xd + gq sum of q~ gamma^mu gamma5 q)

Of the Standard Model it holds the quarks and gluons, with the vertices that one jet needs.
"""

from . import coupling_orders, couplings, function_library, lorentz, parameters, particles, vertices
from .object_library import *  # noqa: F403

gauge = [0, 1]
