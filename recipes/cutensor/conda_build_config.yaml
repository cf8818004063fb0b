cuda_compiler_version:
  - "12.0"
  - "13.0"
# In order of preference.
origin:
  - redist
  - wheel
