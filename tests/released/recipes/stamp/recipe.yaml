context:
  version: "0.3"
package:
  name: stamp
  version: ${{ version }}
build:
  noarch: generic
  script:
    - mkdir -p $PREFIX/share
    - echo $PKG_VERSION > $PREFIX/share/stamp.txt
requirements:
  run:
    - words >=1
tests:
  - script:
      - grep -x 0.3 $PREFIX/share/stamp.txt
about:
  license: Apache-2.0
  license_file: LICENSE
  summary: A noarch package from a recipe.yaml
