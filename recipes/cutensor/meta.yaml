{% set version = "2.8.1.0" %}
{% set cuda = cuda_compiler_version.split(".")[0] %}
{% set platform = "linux-x86_64" %}  # [linux64]
{% set platform = "linux-sbsa" %}  # [aarch64]
{% set folder = "cutensor/" if origin == "wheel" else "" %}
{% set major, minor = version.split(".")[:2] | map("int") %}

package:
  name: cutensor
  version: {{ version }}

source:
{% if origin == "redist" %}
  url: https://developer.download.nvidia.com/compute/cutensor/redist/libcutensor/{{ platform }}/libcutensor-{{ platform }}-{{ version }}_cuda{{ cuda }}-archive.tar.xz
  sha256: 46dd5562fd7cc27fe89d07fd95ca006891680e835a6a30ea60579fb01f274690  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 03051950d98911ce21d977fd7ef697b6ff963b885df8844a326e25b9d400ae7a  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: d2f2237b8e9db63189de6862b47f93f4ae76954033de81bcc8f67ea80c022e94  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: 55e85748c2046e06838a125bd9b311339752afd0dfb73906e34f12397aceb475  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% else %}
  wheel: cutensor-cu{{ cuda }}
  version: {{ version.split(".")[:3] | join(".") }}
  sha256: 07193cd98a7132ace004c0cc501756a56dcf8a4b1a611c7804816eae3a03eb75  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 49a6e319c956c2b80e4322d43a9442d595deea176413cd2fa2d45967edea09c5  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: dc02e56c7b21d2e918134b81d01fe4a037e72356cc9a076cb7d2b76b3e8b62cd  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: bc3a9a5182cfc58b8fdbf245045784bf134c5e039b948271df8e4299646cb46a  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% endif %}

build:
  number: 0
  string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
  skip: true  # [not (linux64 or aarch64 and linux)]
  skip: true  # [not str(cuda_compiler_version).startswith(("12", "13"))]
  run_exports:
    - {{ pin_subpackage("cutensor", max_pin="x") }}

requirements:
  run:
    - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
    - libcublas
    - libgcc
    - libstdcxx
  run_constrained:
    - arm-variant * sbsa  # [aarch64]
    - nccl >=2.30,<3

test:
  requires:
    - python
  commands:
    # The library leaves the patch level out.
    - python -c "from ctypes import *; print(CDLL('$PREFIX/lib/libcutensor.so').cutensorGetVersion() // 100)" | grep -x {{ major * 100 + minor }}

about:
  summary: NVIDIA's library of tensor contractions
  home: https://developer.nvidia.com/cutensor
  license: LicenseRef-cuTENSOR-Software-License-Agreement
  license_file: {{ folder }}LICENSE

extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    install:
      - { from: "{{ folder }}include", to: include/ }
      - { from: "{{ folder }}lib/libcutensor*.so*", to: lib/, links: true }
    allow:
      - lint: hides-package
        reason: it takes the place of conda-forge's package
      - lint: missing-library
        path: lib/libcutensorMp.so*
        reason: only this optional library for several processes needs NCCL
