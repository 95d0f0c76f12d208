# The compilers of `./dev portability`.
name: onnxq-portability
channels:
  - conda-forge
dependencies:
  - clangxx=22
  - libcxx-devel=22
  - gxx_impl_win-64=15
