{% set version = "9.28.1.4" %}
# The last release for CUDA 11.
{% set version = "9.10.2.21" %}  # [str(cuda_compiler_version).startswith("11")]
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
  sha256: bcd9fdf9e80812e400954eb948b1b59f41ac8bd20fd990d9aa5ada32745e6253  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: 324d85cd0f3415c28cf5b193584ea5a2903feb92ac77fb8995017fd3ecbb4283  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: 6461e6037a3b8ab5a9c17f527877d493f7cde9eb855fadf686140c7e3fb41aaf  # [aarch64 and str(cuda_compiler_version).startswith("11")]
  sha256: adfec8061883a6eae8245bbe78d44eda2613c4b51d267125721d8d53abff53da  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: f7fba7acb2c12e05ca926cf68999e723e1070ffb6785f30ac455c8ef8ec134b8  # [aarch64 and str(cuda_compiler_version).startswith("13")]
  sha256: dc837ef00beffab937979ba5a72c27facd0443c7e3fa71fc7c2e29adf5262f36  # [win64 and str(cuda_compiler_version).startswith("11")]
  sha256: 75bf8c4201adfe994213ac080b97ecba0e04ee86be10c1774982e837bee3ee8f  # [win64 and str(cuda_compiler_version).startswith("12")]
  sha256: 5963a8776803a2c3772a5b71ecbb27cba81977321612f5d794c0468af4e5e66b  # [win64 and str(cuda_compiler_version).startswith("13")]
{% else %}
  wheel: nvidia-cudnn-cu{{ cuda }}
  version: {{ version }}
  sha256: e69235a0035588490c971432b5413f85791728089ec97db55aed72f90d7890f2  # [linux64 and str(cuda_compiler_version).startswith("11")]
  sha256: cbcf6f33c77fef3aa61d3fec36f2e89b07eb27d65b9f369c1adf3cfee08c2c21  # [linux64 and str(cuda_compiler_version).startswith("12")]
  sha256: a54f205b1db1f2895d99f398754db1369816f0569dd459731f925635cf7b65ec  # [linux64 and str(cuda_compiler_version).startswith("13")]
  sha256: ef24078b4d2f45e80b5ce425f9e4a190bc48806e8c9ea1467496f85ed9b0a1fe  # [aarch64 and str(cuda_compiler_version).startswith("12")]
  sha256: 759b6a4919951ed8ec603dec97b96f6a6396c8269b95b3d345526e2471fb433d  # [aarch64 and str(cuda_compiler_version).startswith("13")]
  sha256: 7eda8914b8e9fbb323c6e1c864e4eaf6c717a0c7318c976d1dbedbdcfe648335  # [win64 and str(cuda_compiler_version).startswith("11")]
  sha256: 3467aafa9b260e6adf5fbbfc0e21d180133305b42032aa1160be2d3142bb8b09  # [win64 and str(cuda_compiler_version).startswith("12")]
  sha256: 73d874c6bd8a1c75ca040228f77c4e163efe9bab3b65bd85914e2b7334ac68ee  # [win64 and str(cuda_compiler_version).startswith("13")]
{% endif %}

build:
  number: 1
  number: 2  # [str(cuda_compiler_version).startswith("11")]
  skip: true  # [not (linux64 or aarch64 and linux or win64)]
  skip: true  # [not str(cuda_compiler_version).startswith(("11", "12", "13"))]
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
  license_file: "*.dist-info/**/L*"  # [origin == "wheel"]

extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    allow:
      - lint: hides-package
        reason: they take the place of conda-forge's packages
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
