from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikepod_engine.nir.export import export_nir
    from spikepod_engine.nir.importer.model import import_nir
    from spikepod_engine.trained.evaluation import evaluate
    from spikepod_engine.trained.prediction import predict
    from spikepod_engine.xylo.export import export_xylo

__all__ = ["evaluate", "export_nir", "export_xylo", "import_nir", "predict"]

_MODULES = {
    "evaluate": "trained.evaluation",
    "export_nir": "nir.export",
    "import_nir": "nir.importer.model",
    "export_xylo": "xylo.export",
    "predict": "trained.prediction",
}


def __getattr__(name: str) -> Any:
    """These are loaded on first use, so that the command line starts without NumPy."""
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'spikepod_engine' has no attribute {name!r}")
