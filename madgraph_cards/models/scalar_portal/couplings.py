from .object_library import Coupling

QQG = Coupling(name="GC_1", value="complex(0,1)*G", order={"QCD": 1})
GGG = Coupling(name="GC_2", value="-G", order={"QCD": 1})
GGGG = Coupling(name="GC_3", value="complex(0,1)*G**2", order={"QCD": 2})
BBH = Coupling(name="GC_4", value="-complex(0,1)*MB/vev", order={"QED": 1})

GG_S1 = Coupling(name="GC_5", value="-complex(0,1)*GS1", order={"NP": 1})
GGG_S1 = Coupling(name="GC_6", value="-G*GS1", order={"NP": 1, "QCD": 1})
GGGG_S1 = Coupling(name="GC_7", value="complex(0,1)*G**2*GS1", order={"NP": 1, "QCD": 2})
S1_S2_S2 = Coupling(name="GC_8", value="complex(0,1)*M122", order={"NP": 1})
S2_H_H = Coupling(name="GC_9", value="complex(0,1)*M2hh", order={"NP": 1})
S2_XD_XD = Coupling(name="GC_10", value="complex(0,1)*M2xx", order={"NP": 1})
