<% for note in notes %>
# To do: << note | comment >>.
<% endfor %>
{% set version = "<< version >>" %}
{% set redist = "<< base_url >>" %}

package:
  name: << name >>
  version: {{ version<% if "-" in version %> | replace("-", "_")<% endif %> }}

source:
<% for source in sources %>
  url: {{ redist }}/<< source.path >>  # [<< source.selector >>]
  sha256: << source.sha256 >>  # [<< source.selector >>]
<% endfor %>

build:
  number: 0
<% if majors %>
  string: cuda{{ cuda_compiler_version.split(".")[0] }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
<% elif toolkit_major %>
  string: cuda<< toolkit_major >>_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
<% endif %>
  skip: true
<% for source in sources %>
  skip: false  # [<< source.selector >>]
<% endfor %>
  binary_relocation: false
  run_exports:
    - {{ pin_subpackage("<< name >>") }}

requirements:
  run:
<% if majors %>
    - cuda-version {{ cuda_compiler_version.split(".")[0] }}.*
<% elif toolkit_major %>
    - cuda-version << toolkit_major >>.*
<% endif %>
    - libgcc  # [linux]
    - libstdcxx  # [linux]
    - vc14_runtime  # [win]
<% if arm_variants %>
  run_constrained:
    - arm-variant * << "{{ arm_variant_type }}" if has_tegra else "sbsa" >>  # [aarch64]
<% endif %>

about:
  summary: << summary | yaml >>
  license: << license >>
  license_file: LICENSE

extra:
  repack:
    format: 1
    derive: ["glibc", "cuda_arch"]  # Read from the binaries.
    install:
      - from: "*"
        exclude:
          - LICENSE
          - "**/*_static*.a"
        to: ./  # [linux]
        to: Library/  # [win]
