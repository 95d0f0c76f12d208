"""What onnxq is compared with. Each is a program, so that its cost can be measured alone."""
