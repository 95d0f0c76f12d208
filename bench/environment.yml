# The peers, and what exports the benchmark's models. `./dev bench` creates it under .deps/.
name: onnxq-bench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - onnx=1.22
  - onnx-ir
  - sympy
  - pillow
  - nncf=3.4
  - pip
  - pytorch=2=cpu*
  - torchvision=0=cpu*
  - timm
  - transformers
  - nodejs
  - fonts-conda-forge
  - pip:
      - onnxruntime[quantization]==1.32.0
      - openvino>=2025.4
