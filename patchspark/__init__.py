"""Search every patch of every photo in a collection, and build on what is found.

Each verb of the command is a function here, and each of its options a keyword:

    result = patchspark.search("cat.jpg", corpus="photos", k=3, patch_size=8)

`patchspark.open("photos")` gives the same verbs as methods. A name is imported on first use, so
`import patchspark` loads neither NumPy nor Spark.
"""

from typing import Any

__version__ = "0.2.0"

# After a change here, or to a verb's parameters, `python tools/write_stub.py` renews the stub.
_NAMES = {
    "api.corpus": "Corpus open",
    "core.aspect.evaluation": "Evaluation",
    "core.aspect.restoration": "AspectRestoration",
    "core.restore.prior": "Prior",
    "core.restore.results": "Restoration",
    "errors": "DamagedCorpusError InputError PatchsparkError",
    "options.aspect": "AspectEvaluation AspectNetwork AspectPrior AspectTraining RefreshOptions",
    "options.audit": "AuditOptions",
    "options.benchmark": "BenchmarkOptions",
    "options.dedup": "DedupOptions",
    "options.engine": "EngineOptions",
    "options.estimate": "EstimateOptions",
    "options.ingest": "IngestOptions",
    "options.restore": "DenoiseOptions UpscaleOptions",
    "options.search": "QueryOptions SearchOptions",
    "options.study": "StudyOptions",
    "options.subset": "Subset",
    "result": "Result",
    "scan.estimate": "Estimate",
    "workflows.aspect_evaluate": "evaluate_aspect",
    "workflows.aspect_refresh": "Refresh refresh_aspect",
    "workflows.aspect_restore": "restore_aspect",
    "workflows.aspect_train": "AspectTrainingResult train_aspect",
    "workflows.audit": "AuditResult audit estimate_audit",
    "workflows.benchmark": "BenchmarkResult benchmark",
    "workflows.collect": "collect",
    "workflows.compact": "compact",
    "workflows.dedup": "DedupResult dedup estimate_dedup",
    "workflows.demo": "demo",
    "workflows.denoise": "denoise estimate_denoise",
    "workflows.export": "ExportResult export",
    "workflows.info": "CorpusInfo info",
    "workflows.ingest": "IngestFailedError IngestResult ingest",
    "workflows.pack": "pack",
    "workflows.patches": "feature_planes fetch_patches search_patches",
    "workflows.predict": "Prediction predict",
    "workflows.reconstruct": "Reconstruction reconstruct",
    "workflows.remove": "RemoveResult remove",
    "workflows.repair": "repair",
    "workflows.search": "SearchResult estimate_search search",
    "workflows.study": "Study estimate_study study",
    "workflows.upscale": "upscale estimate_upscale",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = sorted(_HOMES.keys() - {"open"})  # A star import must not hide the built-in.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from patchspark.api.functions import published

    return globals().setdefault(name, published(f"{__name__}.{_HOMES[name]}", name))


def __dir__() -> list[str]:
    return sorted(_HOMES)
