# The public names. Editors read this list, and `__init__.py` imports each name when it is first used.
from .core.errors import ClipError as ClipError
from .core.errors import DtdaskError as DtdaskError
from .core.errors import InputError as InputError
from .core.errors import OutageError as OutageError
from .corpus.corpus import Corpus as Corpus
from .corpus.opening import open_corpus as open_corpus
from .corpus.opening import open_video as open_video
from .descriptors.lbp import lbp_codes as lbp_codes
from .descriptors.lbp import lbp_histograms as lbp_histograms
from .descriptors.lds import fit_lds as fit_lds
from .descriptors.lds import impulse_response as impulse_response
from .descriptors.lds import martin_distance as martin_distance
from .learning.dynamics import ImpulseVote as ImpulseVote
from .learning.dynamics import InvariantClassifier as InvariantClassifier
from .learning.dynamics import MartinNeighbors as MartinNeighbors
from .learning.fused import FusedClassifier as FusedClassifier
from .learning.neighbors import ChiSquareNeighbors as ChiSquareNeighbors
from .learning.neighbors import FrameToFrameNeighbors as FrameToFrameNeighbors
from .learning.projection import PrincipalHistogramAnalysis as PrincipalHistogramAnalysis
from .learning.svm import RbfSvm as RbfSvm
from .methods.model import Model as Model
from .methods.model import load_model as load_model
from .report.pages import write_report as write_report
from .workflows.evaluate import evaluate as evaluate
from .workflows.extract import extract as extract
from .workflows.features import features as features
from .workflows.histograms import mean_image_histogram as mean_image_histogram
from .workflows.histograms import super_histogram as super_histogram
from .workflows.info import info as info
from .workflows.label import label as label
from .workflows.predict import predict as predict
from .workflows.search import search as search
from .workflows.synthesize import synthesize as synthesize
from .workflows.train import train as train

__version__: str
