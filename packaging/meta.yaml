# repack itself. packaging/release sets the variables. For a package that needs this machine's glibc:
# cargo build --release --locked && target/release/repack build packaging
{% set manifest = load_file_data("../Cargo.toml", from_recipe_dir=True) %}
{% set native = environ.get("REPACK_NATIVE_BINARY", "../target/release/repack") %}

package:
  name: repack-conda
  version: {{ manifest["workspace"]["package"]["version"] }}

source:
  - path: {{ environ.get("REPACK_TARGET_BINARY", native) }}
    folder: target
  # It writes the completions and the manual pages, also in a cross build.
  - path: {{ native }}
    folder: native
  - path: {{ environ.get("REPACK_LICENSE", "../LICENSE") }}

build:
  number: 0
  binary_relocation: false
  # Every system with glibc has it, so the package installs from a channel that has nothing else.
  missing_dso_whitelist:
    - "*/libgcc_s.so.1"
  script:
    - install -D target/repack "$PREFIX/bin/repack"
    - install -D -m 644 LICENSE "$PREFIX/share/doc/repack/LICENSE"
    - native/repack man-pages "$PREFIX/share/man/man1"
    - native/repack completions bash | install -D -m 644 /dev/stdin "$PREFIX/share/bash-completion/completions/repack"
    - native/repack completions zsh | install -D -m 644 /dev/stdin "$PREFIX/share/zsh/site-functions/_repack"
    - native/repack completions fish | install -D -m 644 /dev/stdin "$PREFIX/share/fish/vendor_completions.d/repack.fish"

test:
  commands:
    - repack --version | grep "^repack $PKG_VERSION ("
    - repack render cudnn --variant cuda12
    - test -s "$PREFIX/share/man/man1/repack-build.1"

about:
  summary: Turns prebuilt GPU libraries and Python stacks into conda packages, and hosts them
  license: Apache-2.0
  license_file: LICENSE

extra:
  repack:
    format: 1
    derive:
      - glibc
