{% set version = "1.35.1" %}
{% set site_packages = "lib/python" ~ python.split(".")[:2] | join(".") ~ "/site-packages" %}

package:
  name: cudnn-frontend-split
  version: {{ version }}

source:
  wheel: nvidia-cudnn-frontend
  version: {{ version }}
  sha256: 77087c5d4a61f4a2003b754bd4a6d5033ae817dfa3affb07300a562940b2e219  # [py == 312]
  sha256: d5f0e53015e88796fd0d0974a573346027cb34270fbf3f5c6e3db9e0839e7532  # [py == 313]
  sha256: c201dc6809319ff7800acefeae8bb5a4a3d456e98235045b1fb45d17c4926065  # [py == 314]

build:
  number: 1
  skip: true  # [not linux64]

outputs:
  # The wheel also declares nvidia-cutlass-dsl and apache-tvm-ffi. Only its CuTe kernels need them.
  - name: cudnn-frontend
    requirements:
      host:
        - python
      run:
        - python
        - cuda-version 12.*
        - cuda-cudart
        - libgcc
        - libstdcxx
        # Only the cudnn9 recipe makes both.
        - libcudnn >=9.10.2,<10
        - libcudnn-deps
    test:
      commands:
        # The import passes even without cuDNN.
        - python -c "import cudnn; assert cudnn.backend_version() >= 91002"
    extra:
      repack:
        install:
          - { from: cudnn, to: "{{ site_packages }}/cudnn/" }
          - { from: "*.dist-info/METADATA", to: "{{ site_packages }}/nvidia_cudnn_frontend-{{ version }}.dist-info/METADATA" }

  - name: cudnn-frontend-dev
    build:
      # Each wheel has the same headers.
      skip: true  # [py != 312]
    requirements:
      run:
        - libcudnn-dev >=9.10.2,<10
        - libcudnn-deps
    test:
      requires:
        - {{ compiler("cxx") }}
        - cuda-version 12.*
        - cuda-crt-dev_linux-64
        - cuda-cudart-dev
        - cuda-nvrtc-dev
      files:
        - includes.cpp
      commands:
        - $CXX -std=c++17 -fsyntax-only -I"$PREFIX/include" -I"$PREFIX/targets/x86_64-linux/include" includes.cpp
    extra:
      repack:
        install:
          - { from: include, to: include/ }

about:
  summary: The graph interface to NVIDIA's cuDNN, for Python and C++
  home: https://github.com/NVIDIA/cudnn-frontend
  license: Apache-2.0 AND MIT
  license_file: "*.dist-info/licenses/*"

extra:
  repack:
    format: 1
    derive:
      - glibc
