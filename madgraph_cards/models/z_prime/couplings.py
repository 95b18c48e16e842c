from .object_library import Coupling

BY_COLOUR = {
    3: Coupling(name="GC_1", value="complex(0,1)*gq", order={"NP": 1}),
    1: Coupling(name="GC_2", value="complex(0,1)*gl", order={"NP": 1}),
}
STRONG = Coupling(name="GC_3", value="complex(0,1)*G", order={"QCD": 1})
