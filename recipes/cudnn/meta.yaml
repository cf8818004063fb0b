{% set version = "8.9.7.29" %}
{% set cuda = cuda_compiler_version.split(".")[0] %}
{% set platform = "linux-x86_64" %}  # [linux64]
{% set platform = "linux-sbsa" %}  # [aarch64]
{% set platform = "linux-ppc64le" %}  # [ppc64le]
{% set platform = "windows-x86_64" %}  # [win64]
{% set folder = "nvidia/cudnn/" if origin == "wheel" else "" %}

package:
  name: cudnn
  version: {{ version }}

source:
{% if origin == "redist" %}
  url: https://developer.download.nvidia.com/compute/cudnn/redist/cudnn/{{ platform }}/cudnn-{{ platform }}-{{ version }}_cuda{{ cuda }}-archive.{{ "zip" if win else "tar.xz" }}
  sha256: a3e2509028cecda0117ce5a0f42106346e82e86d390f4bb9475afc976c77402e  # [linux64 and str(cuda_compiler_version).startswith("11")]
  sha256: 475333625c7e42a7af3ca0b2f7506a106e30c93b1aa0081cd9c13efb6e21e3bb  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 91c37cfb458f541419e98510f13aaf5975c0232c613e18b776385490074eea17  # [aarch64 and str(cuda_compiler_version).startswith("11")]
  sha256: e98b7c80010785e5d5ca01ee4ce9b5b0c8c73587ea6f8648be34d3f8d1d47bd1  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: f23fd7d59f9d4f743fa926f317dab0d37f6ea21edb2726ceb607bea45b0f9f36  # [ppc64le and str(cuda_compiler_version).startswith("11")]
  sha256: 8574d291b299f9cc0134304473c9933bd098cc717e8d0876f4aba9f9eebe1b76  # [ppc64le and str(cuda_compiler_version).startswith("12")]
  sha256: 5e45478efe71a96329e6c0d2a3a2f79c747c15b2a51fead4b84c89b02cbf1671  # [win64 and str(cuda_compiler_version).startswith("11")]
  sha256: 94fc17af8e83a26cc5d231ed23981b28c29c3fc2e87b1844ea3f46486f481df5  # [win64 and str(cuda_compiler_version).startswith("12")]
{% else %}
  wheel: nvidia-cudnn-cu{{ cuda }}
  version: {{ version }}
  sha256: adf4f59ed7a1341103822ed8df6e144f4d47ea8b10d9bf0ea0047ba738fd7b02  # [linux64]
  sha256: 4447321a2bdc8bd965084c1824575eb04f47a03ab62bbeb6cce7e9f74c3657f3  # [win64]
{% endif %}

build:
  number: 0
  skip: true  # [not (linux64 or aarch64 and linux or ppc64le or win64)]
  skip: true  # [not str(cuda_compiler_version).startswith(("11", "12"))]
  # NVIDIA has wheels of this release only for CUDA 12 on x86-64.
  skip: true  # [origin == "wheel" and not (x86_64 and str(cuda_compiler_version).startswith("12"))]
  binary_relocation: false
  run_exports:
    - {{ pin_subpackage("cudnn", max_pin="x") }}

requirements:
  run:
    - cuda-version >={{ cuda }}.0,<{{ cuda | int + 1 }}
{% if cuda == "11" %}
    - cudatoolkit 11.*
{% else %}
    - cuda-nvrtc
    - libcublas
{% endif %}
    - libgcc-ng  # [linux]
    - libstdcxx-ng  # [linux]
    - libzlib  # [linux]
    - libzlib-wapi  # [win]
    - ucrt  # [win]
    - vc14_runtime  # [win]
  run_constrained:
    - arm-variant * sbsa  # [aarch64]

test:
  requires:
    - python
  commands:
{% set major, minor, patch = version.split(".")[:3] | map("int") %}
    - test -f "$PREFIX/include/cudnn.h"  # [linux]
    - python -c "import ctypes; assert ctypes.CDLL('$PREFIX/lib/libcudnn.so').cudnnGetVersion() == {{ major * 1000 + minor * 100 + patch }}"  # [linux]
    - if not exist "%LIBRARY_BIN%\cudnn64_{{ major }}.dll" exit 1  # [win]

about:
  summary: NVIDIA's library of GPU primitives for deep neural networks
  description: >-
    NVIDIA's licence for cuDNN applies to whoever installs or uses this package. Its text is in the
    package's info/licenses and at https://docs.nvidia.com/deeplearning/cudnn/sla/.
  home: https://developer.nvidia.com/cudnn
  license: LicenseRef-cuDNN-Software-License-Agreement
  license_file: LICENSE  # [origin == "redist"]
  license_file: "*.dist-info/**/License.txt"  # [origin == "wheel"]

extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    gpu_floor: sm_50  # [x86_64 and str(cuda_compiler_version).startswith("12")]
    install:
{% if win %}
      - { from: "{{ folder }}include/cudnn*.h", to: Library/include/ }
      - { from: "{{ folder }}lib/x64/cudnn*.lib", to: Library/lib/ }
      - { from: "{{ folder }}bin/cudnn*.dll", to: Library/bin/ }
{% else %}
      - { from: "{{ folder }}include/cudnn*.h", to: include/ }
      - { from: "{{ folder }}lib/libcudnn*.so*", to: lib/, links: true }
{% endif %}
