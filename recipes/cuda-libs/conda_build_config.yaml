cuda_compiler_version:
  - "12.8"
  - "13.0"
