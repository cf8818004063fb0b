cuda_compiler_version:
  - "11.8"
  - "12.0"
  - "13.0"
# In order of preference.
origin:
  - redist
  - wheel
