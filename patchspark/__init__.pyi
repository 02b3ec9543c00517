from .errors import DamagedCorpusError as DamagedCorpusError
from .errors import InputError as InputError
from .errors import PatchsparkError as PatchsparkError
from .options.aspect import AspectEvaluation as AspectEvaluation
from .options.aspect import AspectNetwork as AspectNetwork
from .options.aspect import AspectPrior as AspectPrior
from .options.aspect import AspectTraining as AspectTraining
from .options.engine import EngineOptions as EngineOptions
from .options.ingest import IngestOptions as IngestOptions
from .options.restore import DenoiseOptions as DenoiseOptions
from .options.restore import UpscaleOptions as UpscaleOptions
from .options.subset import Subset as Subset
from .restore.prior import Prior as Prior
from .workflows.aspect_evaluate import evaluate_aspect as evaluate_aspect
from .workflows.aspect_restore import restore_aspect as restore_aspect
from .workflows.aspect_train import train_aspect as train_aspect
from .workflows.denoise import denoise as denoise
from .workflows.ingest import ingest as ingest
from .workflows.upscale import upscale as upscale

__version__: str
