from .object_library import Coupling

TO_GLUONS = Coupling(name="GC_1", value="complex(0,1)*G", order={"QCD": 1})
TO_QUARKS = Coupling(name="GC_2", value="complex(0,1)*gq", order={"NP": 1})
TO_DARK_MATTER = Coupling(name="GC_3", value="complex(0,1)*gDM", order={"NP": 1})
