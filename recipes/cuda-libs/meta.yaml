{% set version = "12.8.1" %}
{% set cuda = version.split(".")[:2] | join(".") %}

# The wheels' projects are nvidia-NAME-cu12.
{% set wheels = [
  ("cuda-runtime", "12.8.90", "adade8dcbd0edf427b7204d480d6066d33902cab2a4707dcfc48a2d0fd44ab90"),
  ("cuda-nvrtc", "12.8.93", "a7756528852ef889772a84c6cd89d41dfa74667e24cca16bb31f8f061e3e9994"),
  ("cublas", "12.8.4.1", "8ac4e771d5a348c551b2a426eda6193c19aa630236b418086020df5ba9667142"),
  ("curand", "10.3.9.90", "b32331d4f4df5d6eefa0554c565b626c7216f87a06a4f56fab27c3b68a830ec9"),
  ("cusolver", "11.7.3.90", "4376c11ad263152bd50ea295c05370360776f8c3427b30991df774f9fb26c450"),
  ("cusparse", "12.5.8.93", "1ec05d76bbbd8b61b06a80e1eaf8cf4959c3d4ce8e711b65ebd0443bb0ebb13b"),
  ("cufft", "11.3.3.83", "4d2dd21ec0b88cf61b62e6b43564355e5222e4a3fb394cac0db101f2dd0d4f74"),
  ("cuda-cupti", "12.8.90", "ea0cb07ebda26bb9b29ba82cda34849e73c166c18162d3913575b0c9db9a6182"),
  ("cufile", "1.13.1.3", "1d069003be650e131b21c932ec3d8969c1715379251f8d23a1860554b1cb24fc"),
  ("nvtx", "12.8.90", "5b17e2001cc0d751a5bc2c6ec6d26ad95913324a4adb86788c944f8ce9ba441f"),
  ("nvjitlink", "12.8.93", "81ff63371a7ebd6e6451970684f916be2eab07321b73c9d244dc2b4da7f73b88"),
  ("cuda-nvcc", "12.8.93", "2d6dc36fb7cb5ac9c0b8825bc13d193c35487a315664007287d0126531238011"),
  ("cuda-cccl", "12.8.90", "575bc5cfb0fe4a1956c539215c0f1e6718821b95a68ef6b7abf226aa87e3a5ad"),
  ] %}

# `twin` is conda-forge's package of the same files, which must never share a prefix with ours.
{% set libraries = [
  {"name": "cudart", "wheel": "cuda-runtime", "link": "cudart", "twin": "cuda-cudart", "needs": ()},
  {"name": "nvrtc", "wheel": "cuda-nvrtc", "link": "nvrtc", "twin": "cuda-nvrtc", "needs": ()},
  {"name": "nvjitlink", "wheel": "nvjitlink", "link": "nvJitLink", "twin": "libnvjitlink", "needs": ()},
  {"name": "cublas", "wheel": "cublas", "link": "cublas", "twin": "libcublas", "needs": ("nvrtc",)},
  {"name": "curand", "wheel": "curand", "link": "curand", "twin": "libcurand", "needs": ()},
  {"name": "cusparse", "wheel": "cusparse", "link": "cusparse", "twin": "libcusparse", "needs": ("nvjitlink",)},
  {"name": "cusolver", "wheel": "cusolver", "link": "cusolver", "twin": "libcusolver", "needs": ("cublas", "cusparse", "nvjitlink")},
  {"name": "cufft", "wheel": "cufft", "link": "cufft", "twin": "libcufft", "needs": ("nvjitlink",)},
  {"name": "cupti", "wheel": "cuda-cupti", "link": "cupti", "twin": "cuda-cupti", "needs": ()},
  {"name": "cufile", "wheel": "cufile", "link": "cufile", "twin": "libcufile", "needs": ()},
  {"name": "nvtx", "wheel": "nvtx", "link": "nvToolsExt", "twin": "cuda-nvtx", "needs": ()},
  ] %}

package:
  name: cuda-libs-split
  version: {{ version }}

source:
{% for name, release, sha256 in wheels %}
  - wheel: nvidia-{{ name }}-cu12
    version: {{ release }}
    sha256: {{ sha256 }}
{% endfor %}

build:
  number: 0
  skip: true  # [not linux64]

outputs:
{% for library in libraries %}
{% set folder = "nvidia/" ~ library.wheel | replace("-", "_") %}
{% set release = (wheels | selectattr("0", "eq", library.wheel) | first)[1] %}
  - name: cuda-libs-{{ library.name }}
    version: "{{ release }}"
    files:
      include:
        - lib/*.so.*
{% if library.name == "cupti" %}
        - lib/*.so
      exclude:
        - lib/libcupti.so
{% endif %}
    requirements:
      run:
        - cuda-version {{ cuda }}.*
        - libgcc
        - libstdcxx
{% if library.name == "cufile" %}
        - rdma-core
{% endif %}
{% for other in library.needs %}
        - {{ pin_subpackage("cuda-libs-" ~ other, exact=True) }}
{% endfor %}
      run_constrained:
        - {{ library.twin }} <0a0
        - cudatoolkit <0a0
    extra:
      repack:
        install:
          - { from: "{{ folder }}/lib/*.so*", to: lib/, links: true }

  - name: cuda-libs-{{ library.name }}-dev
    version: "{{ release }}"
    build:
      run_exports:
        - {{ pin_subpackage("cuda-libs-" ~ library.name, max_pin="x") }}
    files:
      include:
        - "**"
      exclude:
        - lib/*.so.*
        - lib/libcheckpoint.so
        - lib/libnvperf_*.so
        - lib/libpcsamplingutil.so
    requirements:
      run:
        - {{ pin_subpackage("cuda-libs-" ~ library.name, exact=True) }}
{% if library.name == "cudart" %}
        # The wheels have no stub of the driver's library.
        - cuda-driver-dev_linux-64 {{ cuda }}.*
{% else %}
        - {{ pin_subpackage("cuda-libs-cudart-dev", exact=True) }}
{% endif %}
{% for other in library.needs %}
        - {{ pin_subpackage("cuda-libs-" ~ other ~ "-dev", exact=True) }}
{% endfor %}
      run_constrained:
        - {{ library.twin }}-dev <0a0
{% if library.name == "cudart" %}
        - cuda-cudart-dev_linux-64 <0a0
        - cuda-crt-dev_linux-64 <0a0
        - cuda-cccl_linux-64 <0a0
        - cccl <0a0
{% elif library.name == "nvtx" %}
        - nvtx-c <0a0
{% endif %}
    extra:
      repack:
        install:
          - { from: "{{ folder }}/lib/*.so*", to: lib/, links: true }
          - { from: "{{ folder }}/include", exclude: "**/__init__.py", to: include/ }
{% if library.name == "cudart" %}
          - { from: nvidia/cuda_nvcc/include/crt, exclude: "**/__init__.py", to: include/crt/ }
          - { from: nvidia/cuda_cccl/include, exclude: "**/__init__.py", to: include/ }
          - { link: lib64/stubs/libcuda.so, target: targets/x86_64-linux/lib/stubs/libcuda.so }
{% endif %}
          - write: lib/pkgconfig/{{ library.link }}.pc
            text: |
              prefix=${pcfiledir}/../..
              Name: {{ library.link }}
              Description: {{ library.link }} from NVIDIA CUDA {{ cuda }}
              Version: {{ release }}
              Cflags: -I${prefix}/include
              Libs: -L${prefix}/lib -l{{ library.link }}

{% endfor %}
  - name: cuda-libs
    requirements:
      run:
{% for library in libraries %}
        - {{ pin_subpackage("cuda-libs-" ~ library.name, exact=True) }}
{% endfor %}

  - name: cuda-libs-dev
    requirements:
      run:
{% for library in libraries %}
        - {{ pin_subpackage("cuda-libs-" ~ library.name ~ "-dev", exact=True) }}
{% endfor %}
    test:
      requires:
        - {{ compiler("c") }}
        - pkg-config
      commands:
        - echo 'int main(void) { int found; return cudaRuntimeGetVersion(&found) || found != CUDART_VERSION; }' > main.c
        - >-
          $CC $CFLAGS -include cuda_runtime_api.h main.c $LDFLAGS -Wl,--no-as-needed -o main
          $(pkg-config --cflags --libs {{ libraries | map(attribute="link") | join(" ") }})
        - ./main

  # Lets the cudnn9 recipe's libcudnn use these libraries. Its version is low so that it is never preferred.
  - name: libcudnn-deps
    version: "0.{{ version }}"
    requirements:
      run:
        - cuda-libs-cublas
        - cuda-libs-nvrtc

about:
  summary: NVIDIA's CUDA {{ cuda }} libraries, from its wheels
  home: https://developer.nvidia.com/cuda-toolkit
  license: LicenseRef-NVIDIA-End-User-License-Agreement
  license_file: "*.dist-info/License.txt"

extra:
  repack:
    format: 1
    derive:
      - glibc
      - cuda_arch
    allow:
      - lint: unclaimed-library
        path: nvidia/cuda_nvcc/*
        reason: only the crt headers are taken from the compiler's wheel
