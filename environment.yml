# Everything that building, testing and linting need. `./dev` creates it under .deps/.
# A line that ends in a machine's name in brackets is only for that machine.
name: onnxq
channels:
  - conda-forge
dependencies:
  # Toolchain
  - cxx-compiler
  # The oldest glibc that the binaries run on
  - sysroot_linux-64=2.28  # [linux-64]
  - sysroot_linux-aarch64=2.28  # [linux-aarch64]
  - cmake>=3.28
  - ninja=1.13
  # Libraries
  - libonnx=1.22
  # For its C headers only; the library that runs is the one from PyPI below
  - onnxruntime-cpp=1.24.2=*cpu
  - libhwy=1.4
  - eigen=5.0
  - libboost-headers=1.91
  - cli11=2.7
  - flatbuffers=25
  - fmt=12
  - nlohmann_json=3.12
  - libzip=1.12
  - simdjson=4.6
  - yaml-cpp=0.8
  - libjpeg-turbo=3
  - libpng=1.6
  - libtiff=4.7
  - libwebp-base=1.6
  - libsndfile=1.2
  - soxr=0.1
  # The Python package
  - nanobind=2.12
  - scikit-build-core=1.1
  - patchelf=0.19  # [linux]
  - delocate  # [osx]
  - pyelftools
  - auditwheel=6.6  # [linux]
  - wheel
  - tqdm=4
  - pip
  # Tests, and ONNX Runtime's quantizer as the peer
  - gtest=1.18
  - python=3.11
  - onnx=1.22
  - numpy=2
  - pillow=12
  - sympy=1.14
  - pytest=9
  - pytest-xdist
  # Linters; clang-22 holds the built-in headers that clang-tidy reads
  - clang-tools=22.1
  - clang-22
  - ruff=0.16
  - mypy=2.3
  # The official build, which is what users deploy
  - pip:
      - onnxruntime[quantization]==1.32.0
      - onnx-ir
      # The other runtimes that the tests run results in
      - onnxruntime-ep-webgpu==0.4.0  # [linux-64]
      - onnxruntime-qnn==2.7.0  # [linux-64]
      - onnxruntime-ep-openvino==1.8.*  # [linux-64]
      - openvino>=2025.4
      - opencv-python-headless==5.1.*
      - tokenizers>=0.20
      - jinja2>=3.1
      - pyarrow>=14
