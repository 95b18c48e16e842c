from .object_library import Parameter

aEWM1 = Parameter(name="aEWM1", value=127.9, lhablock="SMINPUTS", lhacode=[1])
aS = Parameter(name="aS", value=0.118, lhablock="SMINPUTS", lhacode=[3])
MZP = Parameter(name="MZP", value=2000.0, lhablock="MASS", lhacode=[9900032])
WZP = Parameter(name="WZP", value=10.0, lhablock="DECAY", lhacode=[9900032])
gq = Parameter(name="gq", value=0.1, lhablock="ZPRIME", lhacode=[1])
gl = Parameter(name="gl", value=0.1, lhablock="ZPRIME", lhacode=[2])

ZERO = Parameter(name="ZERO", value="0.0")
G = Parameter(name="G", value="cmath.sqrt(4*cmath.pi*aS)")
