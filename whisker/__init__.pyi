from .analysis.evaluate import Report as Report
from .analysis.evaluate import evaluate as evaluate
from .errors import InputError as InputError
from .fitting.fit import FitResult as FitResult
from .fitting.fit import fit as fit
from .readers.experiments import read_recording as read_recording
from .runs.load import load_model as load_model
from .shards.reader import open_sweeps as open_sweeps
