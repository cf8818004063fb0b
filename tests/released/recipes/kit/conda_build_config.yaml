origin:
  - vendor
  - copy
