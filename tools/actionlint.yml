dependencies:
  - actionlint=1.7
