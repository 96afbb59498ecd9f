files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {rows: 3, way: right, gain: 2.5, seed: 1}
benchmarks:
  - {rows: 64, way: right, gain: 2.5, seed: 2}
