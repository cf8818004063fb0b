{% set version = "1.23.2" %}
{% set capi = "wheel/onnxruntime/capi" %}
{% set flat_headers = ("onnxruntime_c_api.h", "onnxruntime_cxx_api.h", "onnxruntime_cxx_inline.h", "onnxruntime_float16.h",
                  "onnxruntime_lite_custom_op.h", "onnxruntime_run_options_config_keys.h",
                  "onnxruntime_session_options_config_keys.h", "cpu_provider_factory.h", "provider_options.h") %}

package:
  name: onnxruntime-split
  version: {{ version }}

source:
  - wheel: onnxruntime-gpu
    version: {{ version }}
    python: "3.12"
    sha256: 4f2d1f720685d729b5258ec1b36dee1de381b8898189908c98cbeecdb2f2b5c2
    folder: wheel
  # The wheel has no headers. Debian's unstable suite drops this release's in time; its stable suite
  # keeps those of 1.21, whose part of the C API the library still serves.
  - folder: debian
    url: debian:pool/main/o/onnxruntime/libonnxruntime-dev_{{ version }}+dfsg-6.1_amd64.deb  # [headers == "current"]
    sha256: 4630a94adb36dc056feb124e51c6e952e2cab5188bc093a25bee8a7e1ac5196d  # [headers == "current"]
    url: debian:pool/main/o/onnxruntime/libonnxruntime-dev_1.21.0+dfsg-1_amd64.deb  # [headers == "stable"]
    sha256: 14f7d959d5deacbcf1504830d4189f91fc67382b399ed9ae9d3aa9c4050ced08  # [headers == "stable"]
  # No jar is to be had, so the Java binding is built from the source in Debian's stable suite.
  - folder: source
    url: debian:pool/main/o/onnxruntime/onnxruntime_1.21.0+dfsg.orig.tar.xz
    sha256: 32df1f82bd6b07b18372c0f387133214905cbde7a586b3ad83f0ed0075f80273

build:
  number: 1
  skip: true  # [not linux64]

outputs:
  # conda-forge's `onnxruntime` is the Python module, which a package of that name would hide.
  - name: libonnxruntime
    files:
      include:
        # Java opens it by the name without a version.
        - lib/libonnxruntime.so*
        - lib/libonnxruntime_providers_shared.so
    requirements:
      run:
        - libgcc
        - libstdcxx
      run_constrained:
        - onnxruntime-cpp <0a0
    test:
      commands:
        - test -z "$(ls "$PREFIX/conda-meta" | grep -E '^(cuda|libcu)')"

  - name: onnxruntime-dev
    build:
      run_exports:
        - {{ pin_subpackage("libonnxruntime", max_pin="x") }}
    files:
      include:
        - include
        - lib/pkgconfig
    requirements:
      run:
        - {{ pin_subpackage("libonnxruntime", exact=True) }}
    test:
      requires:
        - {{ compiler("c") }}
      files:
        - providers.c
      commands:
        - $CC $CFLAGS providers.c $LDFLAGS -lonnxruntime -o providers
        - ./providers | grep -x CUDAExecutionProvider

  - name: onnxruntime-cuda
    files:
      include:
        - lib/libonnxruntime_providers_cuda.so
    requirements:
      run:
        - {{ pin_subpackage("libonnxruntime", exact=True) }}
        - cuda-version 12.*
        - cuda-cudart
        - cuda-nvrtc
        - libcublas
        - libcudnn >=9,<10
        - libcufft
        - libcurand
        - libgcc
        - libstdcxx
    test:
      requires:
        - {{ compiler("c") }}
        - {{ pin_subpackage("onnxruntime-dev", exact=True) }}
      files:
        - providers.c
      commands:
        # With a RUNPATH, the program lends its search path to no library, as an ordinary one would not.
        - $CC $CFLAGS providers.c $LDFLAGS -Wl,--enable-new-dtags -lonnxruntime -o providers
        - ./providers cuda

  - name: onnxruntime-java
    script: build_java.sh
    requirements:
      build:
        - {{ compiler("c") }}
        - openjdk 17.*
      host:
        - {{ pin_subpackage("onnxruntime-dev", exact=True) }}
      run:
        - {{ pin_subpackage("libonnxruntime", exact=True) }}
        - openjdk >=11
    test:
      files:
        - TinyModel.java
      commands:
        - java -cp "$PREFIX/share/java/onnxruntime.jar" -Djava.library.path="$PREFIX/lib" TinyModel.java | grep -Fx '[2.0, 4.0, 6.0]'

about:
  summary: ONNX Runtime's C library, its CUDA execution provider and its Java binding
  home: https://onnxruntime.ai
  license: MIT
  license_file:
    - wheel/onnxruntime/LICENSE
    - wheel/onnxruntime/ThirdPartyNotices.txt

extra:
  repack:
    format: 1
    alternatives:
      - headers
    derive:
      - glibc
      - cuda_arch
    install:
      - { from: "{{ capi }}/libonnxruntime*.so*", exclude: "{{ capi }}/*tensorrt*", to: lib/, links: true }
      - { from: debian/include/onnxruntime, exclude: "**/dnnl_*", to: include/onnxruntime/ }
      # Microsoft's own archives have the headers directly under include.
{% for header in flat_headers + (("onnxruntime_ep_c_api.h",) if headers == "current" else ()) %}
      - { link: "include/{{ header }}", target: "include/onnxruntime/{{ header }}" }
{% endfor %}
      - write: lib/pkgconfig/libonnxruntime.pc
        text: |
          prefix=${pcfiledir}/../..
          Name: onnxruntime
          Description: ONNX Runtime's C library
          Version: {{ version }}
          Cflags: -I${prefix}/include/onnxruntime
          Libs: -L${prefix}/lib -lonnxruntime
    allow:
      - lint: load
        path: lib/libonnxruntime_providers_cuda.so
        reason: a plug-in that only ONNX Runtime can initialize, which the test has it do
      - lint: unclaimed-library
        path: "*tensorrt*"
        reason: no channel has TensorRT
      - lint: unclaimed-library
        path: "*pybind11*"
        reason: these packages are the C library, not the Python module
