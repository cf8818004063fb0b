python:
  - 3.12.* *_cpython
  - 3.13.* *_cp313
  - 3.14.* *_cp314
