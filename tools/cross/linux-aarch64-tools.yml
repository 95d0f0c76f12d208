# What runs on this machine to build and test for Linux on ARM.
dependencies:
  - gxx_impl_linux-aarch64=15
  - sysroot_linux-aarch64=2.28
  - libprotobuf=3.21.12
  - qemu-execve-aarch64=10
