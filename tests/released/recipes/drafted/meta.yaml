# To do: 2 other files are left out: docs/manual.txt, docs/notes.tmp.
{% set version = "1.0" %}

package:
  name: drafted
  version: {{ version }}

source:
  url: "https://vendor.invalid/kit-1.0.tar.gz"
  sha256: a0662780794d49b72260086ce593d1d2a68874a99c370f6aa71576c8198c244f

build:
  number: 0

requirements:
  run:

about:
  summary: "drafted"
  license: LicenseRef-drafted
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
