"""Masses and widths, in GeV, and couplings."""

from .object_library import Parameter

ZERO = Parameter(name="ZERO", value="0.0")
aEWM1 = Parameter(name="aEWM1", value=127.9, lhablock="SMINPUTS", lhacode=[1])
aS = Parameter(name="aS", value=0.118, lhablock="SMINPUTS", lhacode=[3])
gq = Parameter(name="gq", value=0.25, lhablock="MEDIATOR", lhacode=[1])
gDM = Parameter(name="gDM", value=1.0, lhablock="MEDIATOR", lhacode=[2])
MB = Parameter(name="MB", value=4.7, lhablock="MASS", lhacode=[5])
MT = Parameter(name="MT", value=173.0, lhablock="MASS", lhacode=[6])
MXD = Parameter(name="MXD", value=100.0, lhablock="MASS", lhacode=[5000521])
MY1 = Parameter(name="MY1", value=1000.0, lhablock="MASS", lhacode=[5000001])
WY1 = Parameter(name="WY1", value=50.0, lhablock="DECAY", lhacode=[5000001])
G = Parameter(name="G", value="2*cmath.sqrt(cmath.pi*aS)")
