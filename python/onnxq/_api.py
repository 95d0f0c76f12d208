"""The commands, as functions."""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from typing_extensions import Unpack

from onnxq import _core
from onnxq._errors import Error, QuantizationWarning, UsageError
from onnxq._inputs import Model, Samples, StrPath, model_path, sample_source
from onnxq._options import CalibrateOptions, DebugOptions, InspectOptions, QuantizeOptions
from onnxq._progress import ProgressBar, is_watched
from onnxq._results import DebugResult, QuantizeResult, Result
from onnxq._runtime import find_python, find_runtime

Progress: TypeAlias = Callable[[str, int, int], object]


@dataclass
class _Job:
    """Hears from the native half, and holds what must be a file for as long as that runs."""

    folder: Path
    keywords: dict[str, Any]
    quiet: bool
    on_progress: Progress | None
    bar: ProgressBar

    def progress(self, stage: str, done: int, total: int) -> None:
        if self.on_progress:
            self.on_progress(stage, done, total)

    def warning(self, message: str) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
            frame, level = frame.f_back, level + 1
        self.bar.close()
        warnings.warn(message, QuantizationWarning, stacklevel=level)

    def note(self, message: str) -> None:
        if not self.quiet:
            self.bar.close()
            print(f"onnxq: {message}", file=sys.stderr)

    def model(self, model: Model | QuantizeResult, name: str = "model") -> Path:
        if isinstance(model, QuantizeResult):
            model = model.path or model.model
        return model_path(model, self.folder / f"{name}.onnx")


@contextmanager
def _job(options: Mapping[str, object], **samples: Samples | None) -> Iterator[_Job]:
    keywords: dict[str, Any] = {**options, **{k: v for k, v in samples.items() if v is not None}}
    keywords["runtime"] = keywords.get("runtime") or find_runtime()
    if samples:
        keywords["python"] = keywords.get("python") or find_python()
    most = keywords.get("max_samples")
    unusable: dict[str, Error] = {}
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder, closing(ProgressBar()) as bar:
        for name in ("calibration", "calib_data_dir", "eval"):
            if keywords.get(name) is not None:
                limit = most if isinstance(most, int) and most > 0 else None
                keywords[name] = sample_source(keywords[name], Path(folder, name), limit, unusable)
        quiet, progress = keywords.pop("quiet", False), keywords.pop("progress", None)
        if progress is None and not quiet and is_watched():
            progress = bar
        try:
            yield _Job(Path(folder), keywords, quiet, progress, bar)
        except Error as error:
            for name, reason in unusable.items():
                if f"input `{name}` is missing" in str(error):
                    raise reason from None
            raise


def quantize(
    model: Model,
    output: StrPath | None = None,
    calibration: Samples | None = None,
    *,
    metric: Callable[[Path], float] | None = None,
    max_drop: float = 0.01,
    **options: Unpack[QuantizeOptions],
) -> QuantizeResult:
    """Calibrate, quantize and verify a model, as `onnxq quantize` does.

    Args:
        model: The path of a file or a folder, the id of a Hugging Face repository, the bytes of a
            model, or an `onnx.ModelProto`.
        output: Where to write the result. Without it, the model is only in `result.model`.
        calibration: A path; an iterable of arrays, of dicts of arrays or of (input, label), such
            as a DataLoader or a dataset; a tokenizer's output; or an object with `get_next()`.
            Without it, only the weights are quantized.
        metric: Scores the model at a path; higher is better. Layers return to float until the
            score is within `max_drop` of the float model's.
        max_drop: In the metric's own units.
        **options: The command's options, with underscores: `effort="max"`, `keep_fp32=["head"]`.

    Raises:
        BudgetError: No quantized model meets the budget.
        Error: Anything else failed. No file has been written or changed.
    """
    # Naming the default format asks for it all the same.
    if options.get("format") and options.get("prefer") != "integers":
        options["prefer"] = "calibrated"
    with _job(options, calibration=calibration) as job:
        path = job.folder / "quantized.onnx" if output is None else Path(output)
        text, report = _core.quantize(job.model(model), path, job.keywords, metric, max_drop, job)
        if output is not None:
            # The report on a folder of several models has an output for each, and none of its own.
            written = json.loads(report).get("output", {}).get("path", path)
            return QuantizeResult(text, report, Path(written))
        if path.with_suffix(".onnx.data").exists():
            raise UsageError("the model has external data, so it needs a file; give `output`")
        summary = text.partition("\n")[2]
        return QuantizeResult(f"Quantized in memory\n{summary}", report, path.read_bytes())


def calibrate(
    model: Model,
    output: StrPath,
    calibration: Samples | None = None,
    **options: Unpack[CalibrateOptions],
) -> Result:
    """Save a model's statistics to `output`, for `quantize(stats=[...])`.

    The arguments are as in `quantize`.
    """
    with _job(options, calibration=calibration) as job:
        return Result(*_core.calibrate(job.model(model), Path(output), job.keywords, job))


def debug(
    float_model: Model,
    qdq_model: Model | QuantizeResult,
    calibration: Samples | None = None,
    **options: Unpack[DebugOptions],
) -> DebugResult:
    """Show where a QDQ model from any tool loses precision, as `onnxq debug` does.

    `calibration` is the command's `calib_data_dir`, in any form that `quantize` takes.
    """
    with _job({"max_samples": 5, **options}, calib_data_dir=calibration) as job:
        models = job.model(float_model), job.model(qdq_model, "quantized")
        return DebugResult(*_core.debug(*models, job.keywords, job))


def inspect(
    model: Model | QuantizeResult,
    calibration: Samples | None = None,
    **options: Unpack[InspectOptions],
) -> Result:
    """Show a model's size, its integer and float kernels, and where the time goes.

    The first sample of `calibration` is timed; `target="qnn"` also checks that target's rules.
    """
    with _job(options, calibration=calibration) as job:
        return Result(*_core.inspect(job.model(model), job.keywords, job))


def prepare(model: Path, output: Path, **options: object) -> None:
    """Write the float model as `quantize` prepares it. This serves `onnxq.ort`."""
    with _job(options) as job:
        _core.prepare(model, output, job.keywords, job)


def tensor_ranges(
    model: Path, calibration: Samples, **options: object
) -> dict[str, tuple[float, float]]:
    """The range of every float32 tensor of the model as it is. This serves `onnxq.ort`."""
    with _job(options, calibration=calibration) as job:
        return _core.tensor_ranges(model, job.keywords, job)
