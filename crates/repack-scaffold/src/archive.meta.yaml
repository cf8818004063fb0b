<% macro items(list) %>
<% for item in list %>
- << item >>
<% endfor %>
<% endmacro %>
<% macro runtime() %>
<% if depends %>
requirements:
  run:
<< items(depends) | indent(4, true) >>
<% endif %>
<% if programs %>
test:
  commands:
    # Each program must start. It may not know the option, but these statuses mean that it could not load, or crashed.
<% for program in programs %>
    - timeout 10 "$PREFIX/bin/<< program >>" --version </dev/null >/dev/null || echo $? | grep -vxE '126|127|132|135|139'
<% endfor %>
<% endif %>
<% endmacro %>
<% set string = "string: cuda" ~ cuda ~ "_{{ PKG_BUILDNUM }}" %>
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
<% if cuda and not is_split %>
  << string >>
<% endif %>
<% if selector %>
  skip: true  # [not << selector >>]
<% endif %>

<% if is_split %>
outputs:
  - name: << name >>
<% if cuda %>
    build:
      << string >>
<% endif %>
    files:
      include:
        - "**"
      exclude:
<< items(development | map("yaml")) | indent(8, true) >>
<% if depends or programs %>
<< runtime() | indent(4, true) >>
<% endif %>

  - name: << name >>-dev
    build:
<% if cuda %>
      << string >>
<% endif %>
      run_exports:
        - {{ pin_subpackage("<< name >>") }}
    files:
      include:
<< items(development | map("yaml")) | indent(8, true) >>
    requirements:
      run:
        - {{ pin_subpackage("<< name >>", exact=True) }}
<% for spec in development_depends %>
        - << spec >>
<% endfor %>

<% elif depends or programs %>
<< runtime() >>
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
<% if rule.exclude %>
        exclude:
<< items(rule.exclude | map("yaml")) | indent(10, true) >>
<% endif %>
        to: << rule.to | yaml >>
<% if rule.links %>
        links: true
<% endif %>
<% endfor %>
<% for link, target in links | items %>
      - link: << link | yaml >>
        target: << target | yaml >>
<% endfor %>
<% if optional or hosts %>
    allow:
<% for path, host in hosts | items %>
      - lint: load
        path: << path | yaml >>
        reason: << ("it uses " ~ host ~ " without being linked to it, and so loads only after that") | yaml >>
<% endfor %>
<% for path, libraries in optional | items %>
      - lint: missing-library
        path: << path | yaml >>
        reason: << ("an optional plug-in, which loads where the machine has " ~ libraries | join(", ")) | yaml >>
<% endfor %>
<% endif %>
