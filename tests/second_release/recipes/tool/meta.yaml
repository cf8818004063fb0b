package:
  name: tool
  version: "1"
build:
  script: echo 1 > $PREFIX/tool.txt
requirements:
  run:
    - base <2
