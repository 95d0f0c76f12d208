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
  - matplotlib-base
  - nncf=3.4
  - pip
  - pytorch=2=cpu*
  - torchvision=0=cpu*
  - timm
  - llama.cpp=*=cpu*
  - nodejs
  - fonts-conda-forge
  - pip:
      - onnxruntime[quantization]==1.32.0
      - openvino>=2025.4
      - optimum-onnx==0.1.*
      - transformers==4.57.*
      - gguf
      - onnxruntime-genai==0.18.*
      - onnxruntime-qnn==2.7.0
      - onnxruntime-ep-webgpu==0.4.0
      - opencv-python-headless==5.1.*
      - tract==0.23.*
