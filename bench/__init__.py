"""Benchmarks of onnxq beside other quantizers. Run them with `./dev bench`."""
