{% set version = "5.4.3" %}
# RCCL needs HIP 5, which conda-forge lacks, so the packages carry Debian's.
{% set hip = "5.7.1-6+deb13u1" %}
{% set multiarch = "lib/x86_64-linux-gnu" %}

package:
  name: rccl-split
  version: {{ version }}

source:
  - url: debian:pool/main/r/rccl/librccl1_{{ version }}-3+b1_amd64.deb
    sha256: 735e8e0a69f88489bdbd0a8b69bc75a376da92f1129b9ed80a38c99726bfe3a7
  - url: debian:pool/main/r/rccl/librccl-dev_{{ version }}-3+b1_amd64.deb
    sha256: 87e977a72579fcc891c37be5169f051699b9ab3822bef1331f6d33a0e66fd571
  - url: debian:pool/main/r/rocm-hipamd/libamdhip64-5_{{ hip }}_amd64.deb
    sha256: a60c313b59c09d776190a6e70b13337992240227f365ce4b91bb476d47a776d7
  - url: debian:pool/main/r/rocm-hipamd/libamdhip64-dev_{{ hip }}_amd64.deb
    sha256: 471242c9d89ce6aca57b2dc75eabbeb872d787f70d3b92144c58bb444e6256a1

build:
  number: 0
  skip: true  # [not linux64]

outputs:
  - name: rccl
    files:
      include:
        - lib/*.so.*
    requirements:
      run:
        - libgcc
        - libstdcxx >=14
        - libnuma
        - rocm-comgr >=6.0,<6.2
        # In 5.7, librocm_smi64.so.1 is a link to nothing.
        - rocm-smi 7.0.*
        - rocr-runtime >=6.0,<6.2
      run_constrained:
        - hip-runtime-amd <0a0

  - name: rccl-dev
    build:
      run_exports:
        - {{ pin_subpackage("rccl", max_pin="x") }}
    files:
      include:
        - include
        - lib/*.so
        - lib/cmake
    requirements:
      run:
        - {{ pin_subpackage("rccl", exact=True) }}
    test:
      requires:
        - {{ compiler("cxx") }}
        - cmake
        - make
        - sysroot_linux-64 >=2.38
      files:
        - CMakeLists.txt
        - print_version.cpp
      commands:
        - cmake -S . -B build -DCMAKE_PREFIX_PATH="$PREFIX" --log-level=WARNING && cmake --build build
        # The sysroot's loader is new enough, whatever this machine's is.
        - system="$CONDA_BUILD_SYSROOT/lib64"
        - '"$system/ld-linux-x86-64.so.2" --library-path "$system:$PREFIX/lib" build/print_version | grep -x 21304'

about:
  summary: AMD's collective communication library for GPUs, with the HIP runtime that it needs
  home: https://github.com/ROCm/rccl
  license: BSD-3-Clause AND MIT
  license_file:
    - share/doc/librccl1/copyright
    - share/doc/libamdhip64-5/copyright

extra:
  repack:
    format: 1
    derive:
      - glibc
    install:
      - from:
          - {{ multiarch }}/librccl.so*
          - {{ multiarch }}/libamdhip64.so*
        to: lib/
      - { from: include, to: include/ }
      - { from: "{{ multiarch }}/cmake/rccl", to: lib/cmake/rccl/ }
      # The CMake files count their way up from the multiarch folder, and look for a whole HIP toolchain.
      - { edit: lib/cmake/rccl, replace: "/{{ multiarch }}/", with: /lib/ }
      - { edit: lib/cmake/rccl, replace: "/../../../../", with: /../../../ }
      - { edit: lib/cmake/rccl, replace: "find_dependency(hip)", with: "# The HIP runtime is in this prefix." }
      - edit: lib/cmake/rccl/rccl-targets.cmake
        replace: if(_IMPORT_PREFIX STREQUAL "/")
        with: |-
          set(_IMPORT_PREFIX "${PACKAGE_PREFIX_DIR}")
          if(_IMPORT_PREFIX STREQUAL "/")
      - edit: lib/cmake/rccl/rccl-targets.cmake
        replace: INTERFACE_LINK_LIBRARIES "hip::host"
        with: INTERFACE_LINK_LIBRARIES "${_IMPORT_PREFIX}/lib/libamdhip64.so" INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__
