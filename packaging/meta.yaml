# repack itself: `cargo build --release --locked && target/release/repack build packaging`.
package:
  name: repack
  version: 0.2.0

source:
  - path: ../target/release/repack
  - path: ../LICENSE

build:
  number: 0
  script:
    - install -D repack "$PREFIX/bin/repack"
    - mkdir -p "$PREFIX/share/bash-completion/completions"
    - ./repack completions bash > "$PREFIX/share/bash-completion/completions/repack"

requirements:
  run:
    - libgcc

test:
  commands:
    - repack --version | grep -x "repack $PKG_VERSION"
    - repack render cudnn --variant cuda12

about:
  summary: Turns vendors' prebuilt GPU libraries into conda packages, and hosts them
  license: Apache-2.0
  license_file: LICENSE

extra:
  repack:
    format: 1
    derive:
      - glibc
