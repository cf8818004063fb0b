{% set version = "1.1" %}
package:
  name: words
  version: {{ version }}
source:
  path: src
  patches:
    - greeting.patch
build:
  script:
    - mkdir -p $PREFIX/share/words
    - cp greeting.txt $PREFIX/share/words
  run_exports:
    - {{ pin_subpackage("words", max_pin="x") }}
test:
  commands:
    - grep -x "good morning" $PREFIX/share/words/greeting.txt
about:
  license: Apache-2.0
  license_file: LICENSE
  summary: One output, from a patched folder
