from .object_library import Lorentz

THREE_GLUONS = (
    "P(3,1)*Metric(1,2) - P(3,2)*Metric(1,2) + P(1,2)*Metric(2,3) - P(1,3)*Metric(2,3)"
    " + P(2,3)*Metric(1,3) - P(2,1)*Metric(1,3)"
)
FOUR_GLUONS = (
    "Metric(1,4)*Metric(2,3) - Metric(1,3)*Metric(2,4)",
    "Metric(1,4)*Metric(2,3) - Metric(1,2)*Metric(3,4)",
    "Metric(1,3)*Metric(2,4) - Metric(1,2)*Metric(3,4)",
)

SSS = Lorentz(name="SSS1", spins=[1, 1, 1], structure="1")
FFS = Lorentz(name="FFS1", spins=[2, 2, 1], structure="Identity(2,1)")
FFV = Lorentz(name="FFV1", spins=[2, 2, 3], structure="Gamma(3,2,1)")
VVS = Lorentz(name="VVS1", spins=[3, 3, 1], structure="P(1,2)*P(2,1) - P(-1,1)*P(-1,2)*Metric(1,2)")
VVV = Lorentz(name="VVV1", spins=[3, 3, 3], structure=THREE_GLUONS)
VVVS = Lorentz(name="VVVS1", spins=[3, 3, 3, 1], structure=THREE_GLUONS)
VVVV = [
    Lorentz(name=f"VVVV{number}", spins=[3, 3, 3, 3], structure=structure)
    for number, structure in enumerate(FOUR_GLUONS, 1)
]
VVVVS = [
    Lorentz(name=f"VVVVS{number}", spins=[3, 3, 3, 3, 1], structure=structure)
    for number, structure in enumerate(FOUR_GLUONS, 1)
]
