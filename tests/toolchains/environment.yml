# What `./dev toolchains` takes from conda-forge, whose PyTorch needs no CUDA libraries.
# The tools themselves are in requirements.txt.
name: onnxq-toolchains
channels:
  - conda-forge
dependencies:
  # The version in ../../environment.yml, for which the Python module is built
  - python=3.11
  - pytorch=2.13=cpu*
  - torchvision=0.28=cpu*
  - nodejs=22
  - uv
