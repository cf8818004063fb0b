{% set version = "3.9.1" %}
{% set cuda = cuda_compiler_version.split(".")[0] %}

package:
  name: nvshmem-split
  version: {{ version }}

source:
{% if origin == "wheel" %}
  wheel: nvidia-nvshmem-cu{{ cuda }}
  version: {{ version }}
  sha256: 635eadd36bc4ccb77e083fffd21944ff116d0185fdb6bea080b7797983fd6655  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: a311a0e5d0482bef9dd476285e46f79e06a8bf22a7a96e3da969d557f1467aad  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: c57fc13623586da0c0ff68dcb82b1c7dcf95d470093cb78cff1720d29576dd81  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: a08d4a35421253389aeaad254cb7aacb1ff8ab218778e4062e88b35296a4f93d  # [aarch64 and str(cuda_compiler_version).startswith("13")]
{% endif %}

build:
  number: 0
  skip: true  # [not (linux64 or aarch64 and linux)]
  skip: true  # [not str(cuda_compiler_version).startswith(("12", "13"))]

outputs:
  - name: libnvshmem3
    build:
      string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
    files:
      include:
        - lib/libnvshmem_host.so.*
        - lib/nvshmem_*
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
        - python -c "from ctypes import *; name = create_string_buffer(256); CDLL('$PREFIX/lib/libnvshmem_host.so.3').nvshmem_info_get_name(name); print(name.value)" | grep -F {{ version }}

  - name: libnvshmem-dev
    build:
      string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
      run_exports:
        - {{ pin_subpackage("libnvshmem3", max_pin="x") }}
    files:
      include:
        - include
        - lib/libnvshmem_host.so
    requirements:
      run:
        - {{ pin_subpackage("libnvshmem3", exact=True) }}

  - name: libnvshmem-static
    build:
      string: cuda{{ cuda }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
    files:
      include:
        - lib/libnvshmem_device*
    requirements:
      run:
        - {{ pin_subpackage("libnvshmem-dev", exact=True) }}

about:
  summary: NVIDIA's OpenSHMEM library for clusters of GPUs
  home: https://developer.nvidia.com/nvshmem
  license: Apache-2.0
  license_file: "*.dist-info/**/LICENSE"

extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    install:
      - { from: nvidia/nvshmem/include, to: include/ }
      - { from: "nvidia/nvshmem/lib/libnvshmem_device*", to: lib/ }
      # The wheel has a whole copy under each of a library's three names.
      - { from: "nvidia/nvshmem/lib/*.so.*.*", to: lib/, links: true }
    allow:
      - lint: hides-package
        reason: they take the place of conda-forge's packages
      - lint: missing-library
        path: lib/nvshmem_*
        reason: optional plug-ins, which load where the site has MPI, PMIx, UCX, libfabric or RDMA
      - lint: soname-without-file
        path: lib/libnvshmem_device.tilelib
        reason: the compiler opens it by its path
