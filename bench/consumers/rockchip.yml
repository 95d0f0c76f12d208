# Rockchip's toolkit, which needs older versions of NumPy, ONNX and PyTorch than everything else.
name: onnxq-rknn
channels:
  - conda-forge
dependencies:
  - python=3.11
  # pip takes any later build for too new, and fetches one with 5 GB of CUDA libraries.
  - pytorch=2.3=cpu*
  - numpy=1.26
  - pip
  - pip:
    - rknn-toolkit2==2.5.0
    - onnxruntime==1.26.0
    # The toolkit imports pkg_resources, which later releases lack.
    - setuptools==80.9.0
