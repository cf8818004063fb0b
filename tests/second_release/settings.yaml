format: 1
channels:
  - ./upstream
mirrors:
  https://vendor.invalid/: vendor/
