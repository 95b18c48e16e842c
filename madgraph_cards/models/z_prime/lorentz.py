from .object_library import Lorentz

CURRENT = Lorentz(name="FFV1", spins=[2, 2, 3], structure="Gamma(3,2,1)")
