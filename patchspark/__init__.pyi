# Written by tools/write_stub.py, from the workflows and their option groups.
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from patchspark.api.corpus import Corpus as _Corpus
from patchspark.core.aspect.evaluation import Evaluation as Evaluation
from patchspark.core.aspect.restoration import AspectRestoration as AspectRestoration
from patchspark.core.restore.prior import Prior as Prior
from patchspark.core.restore.results import Restoration as Restoration
from patchspark.core.study.model import StudyModel
from patchspark.engines.start import EngineLike
from patchspark.errors import DamagedCorpusError as DamagedCorpusError
from patchspark.errors import InputError as InputError
from patchspark.errors import PatchsparkError as PatchsparkError
from patchspark.imaging.inputs import ImageLike, ImagesLike
from patchspark.options.aspect import AspectEvaluation as AspectEvaluation
from patchspark.options.aspect import AspectNetwork as AspectNetwork
from patchspark.options.aspect import AspectPrior as AspectPrior
from patchspark.options.aspect import AspectTraining as AspectTraining
from patchspark.options.aspect import RefreshOptions as RefreshOptions
from patchspark.options.audit import AuditOptions as AuditOptions
from patchspark.options.benchmark import BenchmarkOptions as BenchmarkOptions
from patchspark.options.dedup import DedupOptions as DedupOptions
from patchspark.options.engine import EngineOptions as EngineOptions
from patchspark.options.estimate import EstimateOptions as EstimateOptions
from patchspark.options.ingest import IngestOptions as IngestOptions
from patchspark.options.restore import DenoiseOptions as DenoiseOptions
from patchspark.options.restore import UpscaleOptions as UpscaleOptions
from patchspark.options.search import QueryOptions as QueryOptions
from patchspark.options.search import SearchOptions as SearchOptions
from patchspark.options.study import StudyOptions as StudyOptions
from patchspark.options.subset import Subset as Subset
from patchspark.result import Result as Result
from patchspark.scan.estimate import Estimate as Estimate
from patchspark.storage.location import PathLike
from patchspark.workflows.aspect_refresh import Refresh as Refresh
from patchspark.workflows.aspect_train import AspectTrainingResult as AspectTrainingResult
from patchspark.workflows.audit import AuditResult as AuditResult
from patchspark.workflows.benchmark import BenchmarkResult as BenchmarkResult
from patchspark.workflows.dedup import DedupResult as DedupResult
from patchspark.workflows.export import ExportResult as ExportResult
from patchspark.workflows.info import CorpusInfo as CorpusInfo
from patchspark.workflows.ingest import IngestFailedError as IngestFailedError
from patchspark.workflows.ingest import IngestResult as IngestResult
from patchspark.workflows.predict import Prediction as Prediction
from patchspark.workflows.reconstruct import Reconstruction as Reconstruction
from patchspark.workflows.remove import RemoveResult as RemoveResult
from patchspark.workflows.search import SearchResult as SearchResult
from patchspark.workflows.study import Study as Study

__version__: str

class _AuditOptions(TypedDict, total=False):
    region: Sequence[int] | None
    clones: bool
    min_score: float
    k: int
    max_side: int | None

class _Subset(TypedDict, total=False):
    images: int | None
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    seed: int
    corpus_version: int | None

class _EngineOptions(TypedDict, total=False):
    master: str | None
    workers: int | None

class _AuditKeywords(_AuditOptions, _Subset, _EngineOptions): ...

class _BenchmarkOptions(TypedDict, total=False):
    patch_sizes: int | Sequence[int]
    patch_size: int | Sequence[int]
    methods: str | Sequence[str]
    method: str | Sequence[str]
    eps_values: float | Sequence[float]
    eps: float | Sequence[float]
    deadlines: float | Sequence[float]
    deadline: float | Sequence[float]
    budgets: int | Sequence[int]
    budget: int | Sequence[int]
    sample: int
    images: int
    kdtree_sample: int
    kdtree_images: int
    side: int

class _SearchOptions(TypedDict, total=False):
    k: int
    feature: str | Callable[[Any], Any]
    metric: str
    sigma: float
    per_source: int | None
    include_self: bool
    max_side: int | None
    hashes: int
    tables: int | None
    widths: Sequence[float] | None
    seed: int
    device: str
    image_timeout: float

class _Subset2(TypedDict, total=False):
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    corpus_version: int | None

class _BenchmarkKeywords(_BenchmarkOptions, _SearchOptions, _Subset2, _EngineOptions): ...

class _IngestOptions(TypedDict, total=False):
    max_failed: float
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    licence: str | Sequence[str]
    longest_side: int | None
    readd_removed: bool
    url_column: str | None
    image_column: str | None
    ignore_opt_outs: bool
    allow_private_urls: bool
    timeout: float
    retries: int
    max_download_mb: float
    per_host: int
    connections: int

class _CollectKeywords(_IngestOptions, _EngineOptions): ...

class _DedupOptions(TypedDict, total=False):
    min_cover: float

class _DedupKeywords(_DedupOptions, _Subset, _EngineOptions): ...

class _DenoiseOptions(TypedDict, total=False):
    components: int

class _DenoiseKeywords(_DenoiseOptions, _Subset, _EngineOptions): ...

class _EstimateOptions(TypedDict, total=False):
    for_images: int | None
    for_cores: int | None

class _EstimateAuditKeywords(_EstimateOptions, _AuditOptions, _Subset, _EngineOptions): ...
class _EstimateDedupKeywords(_EstimateOptions, _DedupOptions, _Subset, _EngineOptions): ...
class _EstimateDenoiseKeywords(_EstimateOptions, _DenoiseOptions, _Subset, _EngineOptions): ...

class _SearchOptions2(TypedDict, total=False):
    patch_size: int
    k: int
    feature: str | Callable[[Any], Any]
    metric: str
    sigma: float
    per_source: int | None
    include_self: bool
    max_side: int | None
    method: str
    eps: float
    deadline: float | None
    budget: int | None
    hashes: int
    tables: int | None
    widths: Sequence[float] | None
    seed: int
    device: str
    image_timeout: float

class _QueryOptions(TypedDict, total=False):
    sample: int | None
    stride: int | None
    at: Sequence[Sequence[int]]
    region: Sequence[int] | None

class _Subset3(TypedDict, total=False):
    images: int | None
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    corpus_version: int | None

class _EstimateSearchKeywords(
    _EstimateOptions, _SearchOptions2, _QueryOptions, _Subset3, _EngineOptions
): ...

class _StudyOptions(TypedDict, total=False):
    patch_sizes: int | Sequence[int]
    patch_size: int | Sequence[int]
    tiers: int | Sequence[int]
    repeats: int
    include_self: bool
    save_pictures: bool

class _SearchOptions3(TypedDict, total=False):
    k: int
    feature: str | Callable[[Any], Any]
    metric: str
    sigma: float
    per_source: int | None
    max_side: int | None
    method: str
    eps: float
    deadline: float | None
    budget: int | None
    hashes: int
    tables: int | None
    widths: Sequence[float] | None
    seed: int
    device: str
    image_timeout: float

class _EstimateStudyKeywords(
    _EstimateOptions, _StudyOptions, _SearchOptions3, _Subset3, _EngineOptions
): ...

class _UpscaleOptions(TypedDict, total=False):
    stages: int
    anchors: int
    jpeg_stages: int
    jpeg_anchors: int

class _EstimateUpscaleKeywords(_EstimateOptions, _UpscaleOptions, _Subset, _EngineOptions): ...

class _AspectEvaluation(TypedDict, total=False):
    split: str | Sequence[str]
    ratios: str
    views: int
    control: bool

class _EvaluateAspectKeywords(_AspectEvaluation, _Subset, _EngineOptions): ...
class _ExportKeywords(_Subset, _EngineOptions): ...

class _SearchOptions4(TypedDict, total=False):
    k: int
    feature: str | Callable[[Any], Any]
    metric: str
    sigma: float
    per_source: int | None
    include_self: bool
    method: str
    eps: float
    deadline: float | None
    budget: int | None
    hashes: int
    tables: int | None
    widths: Sequence[float] | None
    seed: int
    device: str
    image_timeout: float

class _FetchPatchesKeywords(_SearchOptions4, _EngineOptions): ...
class _InfoKeywords(_Subset, _EngineOptions): ...
class _IngestKeywords(_IngestOptions, _EngineOptions): ...
class _ReconstructKeywords(_SearchOptions2, _Subset3, _EngineOptions): ...

class _RefreshOptions(TypedDict, total=False):
    min_new: int

class _AspectNetwork(TypedDict, total=False):
    preset: str
    backbone: str
    blocks: int
    scales: int
    grid: int
    spatial_pooling: bool
    from_scratch: bool

class _AspectTraining(TypedDict, total=False):
    split: str | Sequence[str]
    ranks: int
    epochs: int | None
    learning_rate: float | None
    batch_size: int | None
    held_out: float

class _RefreshAspectKeywords(
    _RefreshOptions, _AspectNetwork, _AspectTraining, _Subset, _EngineOptions
): ...

class _AspectPrior(TypedDict, total=False):
    ratios: str

class _RestoreAspectKeywords(_AspectPrior, _EngineOptions): ...
class _SearchKeywords(_SearchOptions2, _QueryOptions, _Subset3, _EngineOptions): ...
class _SearchPatchesKeywords(_SearchOptions2, _Subset3, _EngineOptions): ...
class _StudyKeywords(_StudyOptions, _SearchOptions3, _Subset3, _EngineOptions): ...
class _TrainAspectKeywords(_AspectNetwork, _AspectTraining, _Subset, _EngineOptions): ...
class _UpscaleKeywords(_UpscaleOptions, _Subset, _EngineOptions): ...

def audit(
    queries: ImagesLike,
    *,
    corpus: PathLike | None = ...,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    options: AuditOptions = ...,
    subset: Subset = ...,
    since: PathLike | None = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_AuditKeywords],
) -> AuditResult: ...
def benchmark(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    protocol: BenchmarkOptions = ...,
    options: SearchOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_BenchmarkKeywords],
) -> BenchmarkResult: ...
def collect(
    sources: PathLike | Sequence[PathLike],
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = ...,
    options: IngestOptions = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_CollectKeywords],
) -> IngestResult: ...
def compact(
    *,
    corpus: PathLike,
    drop_damaged: bool = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EngineOptions],
) -> Result: ...
def dedup(
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    against: PathLike | Sequence[PathLike] | None = ...,
    since: PathLike | None = ...,
    options: DedupOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_DedupKeywords],
) -> DedupResult: ...
def demo(
    output: PathLike | None = ...,
    *,
    overwrite: bool = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EngineOptions],
) -> Result: ...
def denoise(
    images: ImagesLike,
    /,
    *,
    noise: float | None = ...,
    corpus: PathLike | None = ...,
    prior: PathLike | Prior | None = ...,
    save_prior: PathLike | None = ...,
    truth: ImagesLike | None = ...,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    options: DenoiseOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_DenoiseKeywords],
) -> Restoration: ...
def estimate_audit(
    queries: ImagesLike,
    *,
    corpus: PathLike | None = ...,
    target: EstimateOptions = ...,
    options: AuditOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateAuditKeywords],
) -> Estimate: ...
def estimate_dedup(
    *,
    corpus: PathLike,
    against: PathLike | Sequence[PathLike] | None = ...,
    target: EstimateOptions = ...,
    options: DedupOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateDedupKeywords],
) -> Estimate: ...
def estimate_denoise(
    images: ImagesLike,
    /,
    *,
    corpus: PathLike | None = ...,
    prior: PathLike | Prior | None = ...,
    target: EstimateOptions = ...,
    options: DenoiseOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateDenoiseKeywords],
) -> Estimate: ...
def estimate_search(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    target: EstimateOptions = ...,
    options: SearchOptions = ...,
    patches: QueryOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateSearchKeywords],
) -> Estimate: ...
def estimate_study(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    target: EstimateOptions = ...,
    plan: StudyOptions = ...,
    options: SearchOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateStudyKeywords],
) -> Estimate: ...
def estimate_upscale(
    images: ImagesLike,
    /,
    *,
    factor: int,
    corpus: PathLike | None = ...,
    prior: PathLike | Prior | None = ...,
    target: EstimateOptions = ...,
    options: UpscaleOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EstimateUpscaleKeywords],
) -> Estimate: ...
def evaluate_aspect(
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    model: PathLike | None = ...,
    overwrite: bool = ...,
    options: AspectEvaluation = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EvaluateAspectKeywords],
) -> Evaluation: ...
def export(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = ...,
    manifest: bool = ...,
    without: PathLike | Sequence[PathLike] | None = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_ExportKeywords],
) -> ExportResult: ...
def feature_planes(
    image: ImageLike, options: SearchOptions = ..., **keywords: Unpack[_SearchOptions2]
) -> np.ndarray: ...
def fetch_patches(
    matches: pa.Table,
    *,
    corpus: PathLike,
    patch_size: int | None = ...,
    max_side: int | None = ...,
    options: SearchOptions | None = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_FetchPatchesKeywords],
) -> np.ndarray: ...
def info(
    *,
    corpus: PathLike,
    subset: Subset = ...,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_InfoKeywords],
) -> CorpusInfo: ...
def ingest(
    sources: Any,
    *,
    corpus: PathLike,
    options: IngestOptions = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_IngestKeywords],
) -> IngestResult: ...
def open(
    corpus: PathLike, *, engine: EngineLike = ..., **keywords: Unpack[_EngineOptions]
) -> Corpus: ...
def pack(
    output: PathLike,
    *,
    overwrite: bool = ...,
    extras: Collection[str] = ...,
    without: Collection[str] = ...,
    python: str | None = ...,
) -> Result: ...
def predict(
    *,
    patch_size: float | None = ...,
    patches: float | None = ...,
    quality: float | None = ...,
    images: float | None = ...,
    model: StudyModel | PathLike | None = ...,
) -> Prediction: ...
def reconstruct(
    query: ImageLike,
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    options: SearchOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_ReconstructKeywords],
) -> Reconstruction: ...
def refresh_aspect(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = ...,
    when: RefreshOptions = ...,
    network: AspectNetwork = ...,
    options: AspectTraining = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_RefreshAspectKeywords],
) -> Refresh: ...
def remove(
    *,
    corpus: PathLike,
    ids: str | Sequence[str] = ...,
    source: str | Sequence[str] = ...,
    shared: Literal["remove", "keep"] | None = ...,
    purge: bool = ...,
    dry_run: bool = ...,
    confirm: Callable[[RemoveResult], bool] | None = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EngineOptions],
) -> RemoveResult: ...
def repair(
    *,
    corpus: PathLike,
    adopt: bool = ...,
    discard: bool = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_EngineOptions],
) -> Result: ...
def restore_aspect(
    images: ImagesLike,
    *,
    output: PathLike | None = ...,
    model: PathLike | None = ...,
    together: bool = ...,
    overwrite: bool = ...,
    options: AspectPrior = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_RestoreAspectKeywords],
) -> AspectRestoration: ...
def search(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    options: SearchOptions = ...,
    patches: QueryOptions = ...,
    subset: Subset = ...,
    since: PathLike | None = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_SearchKeywords],
) -> SearchResult: ...
def search_patches(
    patches: np.ndarray,
    *,
    corpus: PathLike,
    options: SearchOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_SearchPatchesKeywords],
) -> pa.Table: ...
def study(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    plan: StudyOptions = ...,
    options: SearchOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_StudyKeywords],
) -> Study: ...
def train_aspect(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = ...,
    network: AspectNetwork = ...,
    options: AspectTraining = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_TrainAspectKeywords],
) -> AspectTrainingResult: ...
def upscale(
    images: ImagesLike,
    /,
    *,
    factor: int,
    corpus: PathLike | None = ...,
    prior: PathLike | Prior | None = ...,
    save_prior: PathLike | None = ...,
    truth: ImagesLike | None = ...,
    output: PathLike | None = ...,
    overwrite: bool = ...,
    options: UpscaleOptions = ...,
    subset: Subset = ...,
    engine: EngineLike = ...,
    **keywords: Unpack[_UpscaleKeywords],
) -> Restoration: ...

class Corpus(_Corpus):
    def audit(
        self,
        queries: ImagesLike,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        options: AuditOptions = ...,
        subset: Subset = ...,
        since: PathLike | None = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_AuditKeywords],
    ) -> AuditResult: ...
    def benchmark(
        self,
        queries: ImagesLike,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        protocol: BenchmarkOptions = ...,
        options: SearchOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_BenchmarkKeywords],
    ) -> BenchmarkResult: ...
    def collect(
        self,
        sources: PathLike | Sequence[PathLike],
        *,
        output: PathLike,
        overwrite: bool = ...,
        options: IngestOptions = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_CollectKeywords],
    ) -> IngestResult: ...
    def compact(
        self,
        *,
        drop_damaged: bool = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EngineOptions],
    ) -> Result: ...
    def dedup(
        self,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        against: PathLike | Sequence[PathLike] | None = ...,
        since: PathLike | None = ...,
        options: DedupOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_DedupKeywords],
    ) -> DedupResult: ...
    def denoise(
        self,
        images: ImagesLike,
        /,
        *,
        noise: float | None = ...,
        prior: PathLike | Prior | None = ...,
        save_prior: PathLike | None = ...,
        truth: ImagesLike | None = ...,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        options: DenoiseOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_DenoiseKeywords],
    ) -> Restoration: ...
    def estimate_audit(
        self,
        queries: ImagesLike,
        *,
        target: EstimateOptions = ...,
        options: AuditOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateAuditKeywords],
    ) -> Estimate: ...
    def estimate_dedup(
        self,
        *,
        against: PathLike | Sequence[PathLike] | None = ...,
        target: EstimateOptions = ...,
        options: DedupOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateDedupKeywords],
    ) -> Estimate: ...
    def estimate_denoise(
        self,
        images: ImagesLike,
        /,
        *,
        prior: PathLike | Prior | None = ...,
        target: EstimateOptions = ...,
        options: DenoiseOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateDenoiseKeywords],
    ) -> Estimate: ...
    def estimate_search(
        self,
        queries: ImagesLike,
        *,
        target: EstimateOptions = ...,
        options: SearchOptions = ...,
        patches: QueryOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateSearchKeywords],
    ) -> Estimate: ...
    def estimate_study(
        self,
        queries: ImagesLike,
        *,
        target: EstimateOptions = ...,
        plan: StudyOptions = ...,
        options: SearchOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateStudyKeywords],
    ) -> Estimate: ...
    def estimate_upscale(
        self,
        images: ImagesLike,
        /,
        *,
        factor: int,
        prior: PathLike | Prior | None = ...,
        target: EstimateOptions = ...,
        options: UpscaleOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EstimateUpscaleKeywords],
    ) -> Estimate: ...
    def evaluate_aspect(
        self,
        *,
        output: PathLike | None = ...,
        model: PathLike | None = ...,
        overwrite: bool = ...,
        options: AspectEvaluation = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EvaluateAspectKeywords],
    ) -> Evaluation: ...
    def export(
        self,
        *,
        output: PathLike,
        overwrite: bool = ...,
        manifest: bool = ...,
        without: PathLike | Sequence[PathLike] | None = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_ExportKeywords],
    ) -> ExportResult: ...
    def fetch_patches(
        self,
        matches: pa.Table,
        *,
        patch_size: int | None = ...,
        max_side: int | None = ...,
        options: SearchOptions | None = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_FetchPatchesKeywords],
    ) -> np.ndarray: ...
    def info(
        self,
        *,
        subset: Subset = ...,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_InfoKeywords],
    ) -> CorpusInfo: ...
    def ingest(
        self,
        sources: Any,
        *,
        options: IngestOptions = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_IngestKeywords],
    ) -> IngestResult: ...
    def reconstruct(
        self,
        query: ImageLike,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        options: SearchOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_ReconstructKeywords],
    ) -> Reconstruction: ...
    def refresh_aspect(
        self,
        *,
        output: PathLike,
        overwrite: bool = ...,
        when: RefreshOptions = ...,
        network: AspectNetwork = ...,
        options: AspectTraining = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_RefreshAspectKeywords],
    ) -> Refresh: ...
    def remove(
        self,
        *,
        ids: str | Sequence[str] = ...,
        source: str | Sequence[str] = ...,
        shared: Literal["remove", "keep"] | None = ...,
        purge: bool = ...,
        dry_run: bool = ...,
        confirm: Callable[[RemoveResult], bool] | None = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EngineOptions],
    ) -> RemoveResult: ...
    def repair(
        self,
        *,
        adopt: bool = ...,
        discard: bool = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_EngineOptions],
    ) -> Result: ...
    def search(
        self,
        queries: ImagesLike,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        options: SearchOptions = ...,
        patches: QueryOptions = ...,
        subset: Subset = ...,
        since: PathLike | None = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_SearchKeywords],
    ) -> SearchResult: ...
    def search_patches(
        self,
        patches: np.ndarray,
        *,
        options: SearchOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_SearchPatchesKeywords],
    ) -> pa.Table: ...
    def study(
        self,
        queries: ImagesLike,
        *,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        plan: StudyOptions = ...,
        options: SearchOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_StudyKeywords],
    ) -> Study: ...
    def train_aspect(
        self,
        *,
        output: PathLike,
        overwrite: bool = ...,
        network: AspectNetwork = ...,
        options: AspectTraining = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_TrainAspectKeywords],
    ) -> AspectTrainingResult: ...
    def upscale(
        self,
        images: ImagesLike,
        /,
        *,
        factor: int,
        prior: PathLike | Prior | None = ...,
        save_prior: PathLike | None = ...,
        truth: ImagesLike | None = ...,
        output: PathLike | None = ...,
        overwrite: bool = ...,
        options: UpscaleOptions = ...,
        subset: Subset = ...,
        engine: EngineLike = ...,
        **keywords: Unpack[_UpscaleKeywords],
    ) -> Restoration: ...
