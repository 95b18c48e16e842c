"""The registry of stages, in execution order."""

from hepmill.contracts.base import StageSpec
from hepmill.contracts.events import COLLECT, SELECT
from hepmill.contracts.generation import COMPILE, GENERATE, REFINE, SPLIT, SURVEY
from hepmill.contracts.inference import INFER
from hepmill.contracts.madgraph import COLLIER, DECAY, EDIT, GRIDPACK, GRIDRUN, MADSPIN, OUTPUT
from hepmill.contracts.nlo import NLO_COMPILE, NLO_GENERATE, NLO_REFINE, NLO_SURVEY
from hepmill.contracts.report import REPORT
from hepmill.contracts.simulation import AIM, DETECT, PILOT, PYTHIA, SIMULATE
from hepmill.contracts.training import SCORE, TRAIN

STAGES: tuple[StageSpec, ...] = (
    *(NLO_COMPILE, NLO_SURVEY, NLO_REFINE, NLO_GENERATE),
    *(COLLIER, OUTPUT, GRIDPACK, GRIDRUN),
    *(COMPILE, SURVEY, REFINE, GENERATE, SPLIT),
    *(MADSPIN, DECAY, EDIT),
    *(PILOT, AIM, SIMULATE, PYTHIA, DETECT),
    *(SELECT, COLLECT, TRAIN, SCORE, INFER, REPORT),
)
