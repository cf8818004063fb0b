{% set is_12 = cuda_compiler_version.split(".")[0] == "12" %}
{% set version = "12.8.1" if is_12 else "13.0.2" %}
{% set cuda = version.split(".")[:2] | join(".") %}

# The wheels' projects are nvidia-NAME-cu12, and for CUDA 13 nvidia-NAME.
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
  ] if is_12 else [
  ("cuda-runtime", "13.0.96", "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548"),
  ("cuda-nvrtc", "13.0.88", "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575"),
  ("cublas", "13.1.0.3", "ee8722c1f0145ab246bccb9e452153b5e0515fd094c3678df50b2a0888b8b171"),
  ("curand", "10.4.0.35", "1aee33a5da6e1db083fe2b90082def8915f30f3248d5896bcec36a579d941bfc"),
  ("cusolver", "12.0.4.66", "0a759da5dea5c0ea10fd307de75cdeb59e7ea4fcb8add0924859b944babf1112"),
  ("cusparse", "12.6.3.3", "2b3c89c88d01ee0e477cb7f82ef60a11a4bcd57b6b87c33f789350b59759360b"),
  ("cufft", "12.0.0.61", "6c44f692dce8fd5ffd3e3df134b6cdb9c2f72d99cf40b62c32dde45eea9ddad3"),
  ("cuda-cupti", "13.0.85", "4eb01c08e859bf924d222250d2e8f8b8ff6d3db4721288cf35d14252a4d933c8"),
  ("cufile", "1.15.1.6", "08a3ecefae5a01c7f5117351c64f17c7c62efa5fffdbe24fc7d298da19cd0b44"),
  ("nvtx", "13.0.85", "4936d1d6780fbe68db454f5e72a42ff64d1fd6397df9f363ae786930fd5c1cd4"),
  ("nvjitlink", "13.0.88", "13a74f429e23b921c1109976abefacc69835f2f433ebd323d3946e11d804e47b"),
  ("cuda-crt", "13.0.88", "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4"),
  ("cuda-cccl", "13.0.85", "e0da7ad981f3a8aff08241b5bfc1af868742a63e2762f53a5171c492ef242649"),
  ] %}

# Those for CUDA 13 share one folder, so each is unpacked into its own.
{% macro files_of(name) %}{{ name }}/nvidia/{{ name | replace("-", "_") if is_12 else "cu13" }}{% endmacro %}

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
  {"name": "nvtx", "wheel": "nvtx", "link": "nvToolsExt" if is_12 else "nvtx3interop", "twin": "cuda-nvtx", "needs": ()},
  ] %}

package:
  name: cuda-libs-split
  version: {{ version }}

source:
{% for name, release, sha256 in wheels %}
  - wheel: nvidia-{{ name }}{{ "-cu12" if is_12 else "" }}
    folder: {{ name }}
    version: {{ release }}
    sha256: {{ sha256 }}
{% endfor %}

build:
  number: 1
  skip: true  # [not linux64]
  skip: true  # [not str(cuda_compiler_version).startswith(("12", "13"))]

outputs:
{% for library in libraries %}
{% set folder = files_of(library.wheel) %}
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
          - { from: "{{ files_of("cuda-nvcc" if is_12 else "cuda-crt") }}/include/crt", exclude: "**/__init__.py", to: include/crt/ }
          - { from: "{{ files_of("cuda-cccl") }}/include", exclude: "**/__init__.py", to: include/ }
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
  license_file: "*/*.dist-info/**/License.txt"

extra:
  repack:
    format: 1
    derive:
      - glibc
      - cuda_arch
    allow:
      - lint: unclaimed-library
        path: "*nvidia/cuda_nvcc/*"
        reason: only the crt headers are taken from the compiler's wheel
