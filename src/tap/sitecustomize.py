"""Python imports this at start-up, since onnxq puts its folder first on PYTHONPATH.

It runs in the user's Python, whatever its version, and does next to nothing until the program
imports ONNX Runtime.
"""

import os
import sys
from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))
SESSIONS_MODULE = "onnxruntime.capi.onnxruntime_inference_collection"


class _Finder:
    """Hooks ONNX Runtime's classes right after their module has run."""

    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != SESSIONS_MODULE or self.is_searching:
            return None
        import importlib.util

        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            # A loader may serve other modules too.
            if module.__name__ == SESSIONS_MODULE:
                _hook(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _hook(module: ModuleType) -> None:
    try:
        import importlib.machinery

        path = os.path.join(FOLDER, "session_hook.py")
        hook = ModuleType("onnxq_session_hook")
        importlib.machinery.SourceFileLoader(hook.__name__, path).exec_module(hook)
        hook.install(module, FOLDER)
    except Exception:
        # The recording may be over and its files gone. The program goes on without it.
        return


def _run_the_hidden_one() -> None:
    """Runs the `sitecustomize` that Python would have found without this one."""
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
_run_the_hidden_one()
