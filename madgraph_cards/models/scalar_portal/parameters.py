"""Masses, widths and couplings, in GeV."""

from .object_library import Parameter

ZERO = Parameter(name="ZERO", value="0.0")

aEWM1 = Parameter(name="aEWM1", value=132.507, lhablock="SMINPUTS", lhacode=[1])
aS = Parameter(name="aS", value=0.13, lhablock="SMINPUTS", lhacode=[3])

MB = Parameter(name="MB", value=4.7, lhablock="MASS", lhacode=[5])
MH = Parameter(name="MH", value=125.09, lhablock="MASS", lhacode=[25])
MS1 = Parameter(name="MS1", value=1000.0, lhablock="MASS", lhacode=[9000006])
MS2 = Parameter(name="MS2", value=375.0, lhablock="MASS", lhacode=[9000005])
MXD = Parameter(name="MXD", value=25.0, lhablock="MASS", lhacode=[1000022])

WH = Parameter(name="WH", value=0.0041, lhablock="DECAY", lhacode=[25])
WS1 = Parameter(name="WS1", value=0.1, lhablock="DECAY", lhacode=[9000006])
WS2 = Parameter(name="WS2", value=0.1, lhablock="DECAY", lhacode=[9000005])

Cgg = Parameter(name="Cgg", value=1.0, lhablock="PORTAL", lhacode=[1])
Lambda = Parameter(name="Lambda", value=1000.0, lhablock="PORTAL", lhacode=[2])
M122 = Parameter(name="M122", value=246.0, lhablock="PORTAL", lhacode=[3])
M2hh = Parameter(name="M2hh", value=40.0, lhablock="PORTAL", lhacode=[4])
M2xx = Parameter(name="M2xx", value=40.0, lhablock="PORTAL", lhacode=[5])
vev = Parameter(name="vev", value=246.0, lhablock="PORTAL", lhacode=[6])

G = Parameter(name="G", value="2*cmath.sqrt(aS)*cmath.sqrt(cmath.pi)")
# Each s1 vertex with gluons is the gluons' own vertex times this factor.
GS1 = Parameter(name="GS1", value="-4*Cgg/Lambda")
