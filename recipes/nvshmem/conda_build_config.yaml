cuda_compiler_version:
  - "12.0"
  - "13.0"
origin:
  - wheel
