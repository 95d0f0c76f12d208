# The compiler of `./dev portability`.
name: onnxq-portability
channels:
  - conda-forge
dependencies:
  - clangxx=22
  - libcxx-devel=22
