from .object_library import Lorentz

VECTOR = Lorentz(name="FFV1", spins=[2, 2, 3], structure="Gamma(3,2,1)")
AXIAL = Lorentz(name="FFV2", spins=[2, 2, 3], structure="Gamma(3,2,-1)*Gamma5(-1,1)")
