"""Programs as users write them, which know nothing of onnxq. Each takes a folder of inputs."""
