# What runs on this machine to build for Windows.
dependencies:
  - gxx_impl_win-64=15
  - libprotobuf=3.21.12
