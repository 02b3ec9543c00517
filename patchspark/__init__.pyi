from .errors import DamagedCorpusError as DamagedCorpusError
from .errors import InputError as InputError
from .errors import PatchsparkError as PatchsparkError
from .options.engine import EngineOptions as EngineOptions
from .options.subset import Subset as Subset

__version__: str
