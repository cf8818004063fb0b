<% for note in notes %>
# To do: << note | comment >>.
<% endfor %>
{% set version = "<< version >>" %}

package:
  name: << name >><< "-split" if is_split else "" >>
  version: {{ version }}

source:
<% if location %>
  url: << location | yaml >>
<% else %>
  wheel: << project >>
  version: {{ version }}
<% endif %>
  sha256: << sha256 >>

build:
  number: 0
<% if selector %>
  skip: true  # [not << selector >>]
<% endif %>

<% if is_split %>
outputs:
  - name: << name >>
    files:
      include:
<% for pattern in runtime %>
        - << pattern | yaml >>
<% endfor %>
    requirements:
      run:
<% for spec in depends %>
        - << spec >>
<% endfor %>

  - name: << name >>-dev
    build:
      run_exports:
        - {{ pin_subpackage("<< name >>") }}
    files:
      include:
<% for pattern in development %>
        - << pattern | yaml >>
<% endfor %>
<% if unversioned %>
      exclude:
<% for pattern in unversioned %>
        - << pattern | yaml >>
<% endfor %>
<% endif %>
    requirements:
      run:
        - {{ pin_subpackage("<< name >>", exact=True) }}
<% else %>
requirements:
  run:
<% for spec in depends %>
    - << spec >>
<% endfor %>
<% endif %>

about:
  summary: << summary | yaml >>
<% if home %>
  home: << home | yaml >>
<% endif %>
  license: << license | yaml >>
<% if licences %>
  license_file:
<% for path in licences %>
    - << path | replace(version, "*") | yaml >>
<% endfor %>
<% endif %>

extra:
  repack:
    format: 1
    derive:
      - cuda_arch
    install:
<% for rule in rules %>
      - from: << rule.from | yaml >>
        to: << rule.to >>
<% if rule.links %>
        links: true
<% endif %>
<% endfor %>
