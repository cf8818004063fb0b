{% set version = "9.10.2.21" %}
{% set cuda = cuda_compiler_version.split(".")[0] %}
{% set platform = "linux-x86_64" %}  # [linux64]
{% set platform = "linux-sbsa" %}  # [aarch64]
{% set platform = "windows-x86_64" %}  # [win64]
{% set folder = "nvidia/cudnn/" if origin == "wheel" else "" %}
{% set major, minor, patch = version.split(".")[:3] | map("int") %}

package:
  name: cudnn9
  version: {{ version }}

source:
{% if origin == "redist" %}
  url: https://developer.download.nvidia.com/compute/cudnn/redist/cudnn/{{ platform }}/cudnn-{{ platform }}-{{ version }}_cuda{{ cuda }}-archive.{{ "zip" if win else "tar.xz" }}
  sha256: ab05bc70a120425b8b811544a6bc6458ca1f3cc54a8ccc51a1113749ecab1442  # [linux64 and str(cuda_compiler_version).startswith("11")]
  sha256: d0defcbc4c6dad711ff4cb66d254036a300c9071b07c7b64199aacab534313c1  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 6461e6037a3b8ab5a9c17f527877d493f7cde9eb855fadf686140c7e3fb41aaf  # [aarch64 and str(cuda_compiler_version).startswith("11")]
  sha256: 4d57dceba3be27a68b078ce8630525bf40ab7f1b546eb45d0b363c3eeb55f8fa  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: dc837ef00beffab937979ba5a72c27facd0443c7e3fa71fc7c2e29adf5262f36  # [win64 and str(cuda_compiler_version).startswith("11")]
  sha256: c1a4567d822ebda7373fa1f19255dff4942302de741f830160b6c7d1fb31af23  # [win64 and str(cuda_compiler_version).startswith("12")]
{% else %}
  wheel: nvidia-cudnn-cu{{ cuda }}
  version: {{ version }}
  sha256: e69235a0035588490c971432b5413f85791728089ec97db55aed72f90d7890f2  # [linux64 and str(cuda_compiler_version).startswith("11")]
  sha256: 949452be657fa16687d0930933f032835951ef0892b37d2d53824d1a84dc97a8  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: c9132cc3f8958447b4910a1720036d9eff5928cc3179b0a51fb6d167c6cc87d8  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: 7eda8914b8e9fbb323c6e1c864e4eaf6c717a0c7318c976d1dbedbdcfe648335  # [win64 and str(cuda_compiler_version).startswith("11")]
  sha256: c6288de7d63e6cf62988f0923f96dc339cea362decb1bf5b3141883392a7d65e  # [win64 and str(cuda_compiler_version).startswith("12")]
{% endif %}

build:
  number: 0
  skip: true  # [not (linux64 or aarch64 and linux or win64)]
  skip: true  # [not str(cuda_compiler_version).startswith(("11", "12"))]
  skip: true  # [origin == "wheel" and aarch64 and str(cuda_compiler_version).startswith("11")]

outputs:
  # cuDNN opens cuBLAS and NVRTC at run time. Here they come from conda-forge; the cuda-libs recipe
  # makes a lower version of this package, which the solver takes where its libraries are wanted.
  - name: libcudnn-deps
    requirements:
      run:
        - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
{% if cuda == "11" %}
        - cudatoolkit 11.*
{% else %}
        - cuda-nvrtc
        - libcublas
{% endif %}

  - name: libcudnn
    build:
      binary_relocation: false
    files:
      include:
        - lib/libcudnn*.so.*  # [linux]
        - Library/bin  # [win]
    requirements:
      run:
        - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
        - libcudnn-deps
        - libgcc-ng  # [linux]
        - libstdcxx-ng  # [linux]
        - libzlib  # [linux]
        - ucrt  # [win]
        - vc14_runtime  # [win]
      run_constrained:
        - arm-variant * sbsa  # [aarch64]
{% if linux %}
    test:
      requires:
        - python
      files:
        - gpu_convolution.py
      commands:
        - python gpu_convolution.py "$PREFIX/lib/libcudnn.so.{{ major }}"
{% endif %}

  - name: libcudnn-dev
    build:
      run_exports:
        - {{ pin_subpackage("libcudnn", max_pin="x") }}
    files:
      include:
        - include  # [linux]
        - lib/libcudnn*.so  # [linux]
        - Library/include  # [win]
        - Library/lib  # [win and origin == "redist"]
    requirements:
      run:
        - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
        - {{ pin_subpackage("libcudnn", exact=True) }}
      run_constrained:
        # cuDNN 8 is one package, with the same headers and links.
        - cudnn >={{ major }}
{% if linux %}
    test:
      requires:
        - {{ compiler("c") }}
      files:
        - print_version.c
      commands:
        - $CC $CFLAGS print_version.c $LDFLAGS -lcudnn -o print_version
        - ./print_version | grep -x {{ major * 10000 + minor * 100 + patch }}
{% endif %}

  - name: cudnn
    build:
      run_exports:
        - {{ pin_subpackage("cudnn", max_pin="x") }}
        - {{ pin_subpackage("libcudnn", max_pin="x") }}
    requirements:
      run:
        - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
        - {{ pin_subpackage("libcudnn-dev", exact=True) }}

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
    install:
{% if win %}
      - { from: "{{ folder }}include/cudnn*.h", to: Library/include/ }
      - { from: "{{ folder }}bin/**/cudnn*.dll", to: Library/bin/ }
      # The wheels have no import libraries.
      - { from: "lib/x64/cudnn*.lib", to: Library/lib/ }  # [origin == "redist"]
{% else %}
      - { from: "{{ folder }}include/cudnn*.h", to: include/ }
      - { from: "{{ folder }}lib/libcudnn*.so*", to: lib/, links: true }
{% endif %}
