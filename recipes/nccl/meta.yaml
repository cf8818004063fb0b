{% set version = "2.32.7" %}
{% set cuda = cuda_compiler_version.split(".")[0] %}
{% set major, minor, patch = version.split(".") | map("int") %}

package:
  name: nccl
  version: {{ version }}

source:
{% if origin == "wheel" %}
  wheel: nvidia-nccl-cu{{ cuda }}
  version: {{ version }}
  sha256: bd5afed3ab97da24cfa7986abf061f84cb651f507d6b46ab12a0518f45cf5a4b  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: aeb74cd018c1825f5bd5a7c3420a288c648001368b85ac3c5569aa4e7658d4ca  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: 814a4256857807a5031ef4929a02af8201ec9747ad2650f0ab09dc6852f719a9  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: b0635c3c752847f063926726e872d6282ad7c2058ea725e53a482f1088155a28  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% endif %}

build:
  number: 0
  string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
  skip: true  # [not (linux64 or aarch64 and linux)]
  skip: true  # [not str(cuda_compiler_version).startswith(("12", "13"))]
  run_exports:
    - {{ pin_subpackage("nccl", max_pin="x") }}

requirements:
  run:
    - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
    - libgcc
    - libstdcxx
  run_constrained:
    - arm-variant * sbsa  # [aarch64]

test:
  requires:
    - python
  commands:
    - python -c "from ctypes import *; v = c_int(); CDLL('$PREFIX/lib/libnccl.so').ncclGetVersion(byref(v)); print(v.value)" | grep -x {{ major * 10000 + minor * 100 + patch }}

about:
  summary: NVIDIA's library of collective operations across GPUs
  home: https://developer.nvidia.com/nccl
  license: LicenseRef-NVIDIA-Proprietary
  license_file: "*.dist-info/**/License.txt"

extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    install:
      - { from: nvidia/nccl/include, to: include/ }
      - { from: "nvidia/nccl/lib/libnccl*", to: lib/, links: true }
    allow:
      - lint: hides-package
        reason: it takes the place of conda-forge's package
