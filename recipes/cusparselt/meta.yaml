{% set version = "0.10.0.12" %}
# The last release for CUDA 12.
{% set version = "0.8.1.1" %}  # [str(cuda_compiler_version).startswith("12")]
{% set cuda = cuda_compiler_version.split(".")[0] %}
{% set platform = "linux-x86_64" %}  # [linux64]
{% set platform = "linux-sbsa" %}  # [aarch64]
{% set folder = "" if origin == "redist" else "nvidia/cusparselt/" if cuda == "12" else "nvidia/cu13/" %}

package:
  name: cusparselt
  version: {{ version }}

source:
{% if origin == "redist" %}
  url: https://developer.download.nvidia.com/compute/cusparselt/redist/libcusparse_lt/{{ platform }}/libcusparse_lt-{{ platform }}-{{ version }}_cuda{{ cuda }}-archive.tar.xz
  sha256: b34272e683e9f798435af05dc124657d1444cd0e13802c3d2f3152e31cd898a3  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 1b6a6230655b7f41b13029129b9cda9f560ed3c101901622363977d6c1c8824f  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: e87c2e1a8615aa588864915a05c42309869c96d4046b07a50a7a729af2c1ff22  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: a79fa6cddffd2273de4be2c3fa8c8f21d70646a2872231c6b62e20d754530707  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% else %}
  wheel: nvidia-cusparselt-cu{{ cuda }}
  version: {{ version.split(".")[:3] | join(".") }}
  sha256: cd1b1dc9e1ad31ea3353c1f985e2bd6f9e7ae0e797d7e6ce879d7b2ace5e80e8  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: b46f95b786b4ed96193d639527d95c1703f421d14a89afea1437a84ae3c36823  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: 5c72f727722f74762380e5f8755557c788b26d8fdcc49df1641c1b08e16d256c  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: 6270a6d7b53111a50a2fc8e50b55729c37ab83c70ba83ee1ba954e1b4f5cc34c  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% endif %}

build:
  number: 0
  string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
  skip: true  # [not (linux64 or aarch64 and linux)]
  skip: true  # [not str(cuda_compiler_version).startswith(("12", "13"))]
  run_exports:
    # Before 1.0, any release may change the interface.
    - {{ pin_subpackage("cusparselt", max_pin="x.x.x.x") }}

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
    - python -c "from ctypes import *; v = c_int(); CDLL('$PREFIX/lib/libcusparseLt.so').cusparseLtGetProperty(1, byref(v)); print(v.value)" | grep -x {{ version.split(".")[1] }}

about:
  summary: NVIDIA's library of matrix products with structured sparsity
  home: https://developer.nvidia.com/cusparse
  license: LicenseRef-cuSPARSELt-Software-License-Agreement
  license_file: "**/LICENSE*"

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
      - { from: "{{ folder }}lib/libcusparseLt.so*", to: lib/, links: true }
    allow:
      - lint: hides-package
        reason: it takes the place of conda-forge's package
