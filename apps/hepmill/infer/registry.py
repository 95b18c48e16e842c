"""The registry of analyses."""

from hepmill.contracts.inference import InferParameters
from hepmill.infer.analysis import Analysis
from hepmill.infer.binned import BinnedAnalysis
from hepmill.infer.counting import CountingAnalysis
from hepmill.infer.single_split import SingleSplitAnalysis

# In the order of their rows in a result.
ANALYSES: list[type[Analysis]] = [CountingAnalysis, BinnedAnalysis, SingleSplitAnalysis]


def select_analyses(parameters: InferParameters) -> list[type[Analysis]]:
    """Return the analyses that `parameters` request."""
    return [analysis_type for analysis_type in ANALYSES if analysis_type.is_requested(parameters)]
