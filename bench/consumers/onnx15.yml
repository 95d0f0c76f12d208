# The onnx that DNNLibrary's converter is built with.
dependencies:
  - python=3.7
  - pip
  - pip:
      - onnx==1.5.0
      - protobuf==3.20.*
