{% set version = "1.0" %}

package:
  name: kit
  version: {{ version }}

source:
  url: "https://vendor.invalid/kit-1.0.tar.gz"
  sha256: f2b33a63ebdacd51ae2e965df2b7f6d19f3b551ffcd4dff3eb918ece7267ee13

build:
  number: 0

about:
  summary: "kit"
  license: LicenseRef-kit
  license_file:
    - "LICENSE"

extra:
  repack:
    format: 1
    derive:
      - cuda_arch
    install:
      - from: "include"
        to: include/
