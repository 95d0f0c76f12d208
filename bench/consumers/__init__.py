"""Running models in the runtimes that onnxq's targets are for. The tests use these too."""
