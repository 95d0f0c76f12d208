# What a release needs beyond environment.yml.
dependencies:
  - python=3.12
  - pip
  - pip:
      - abi3audit
      - delvewheel>=1.10
