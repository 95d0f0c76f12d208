"""Samples in the form that ONNX Runtime's tools take."""

from pathlib import Path

from onnxruntime.quantization import CalibrationDataReader

from bench.entry import Feed, read_feed, sample_files


class SampleReader(CalibrationDataReader):
    def __init__(self, folder: Path) -> None:
        self.feeds = map(read_feed, sample_files(folder))

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)
