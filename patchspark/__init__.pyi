from .errors import DamagedCorpusError as DamagedCorpusError
from .errors import InputError as InputError
from .errors import PatchsparkError as PatchsparkError
from .options.engine import EngineOptions as EngineOptions
from .options.ingest import IngestOptions as IngestOptions
from .options.subset import Subset as Subset
from .workflows.ingest import ingest as ingest

__version__: str
