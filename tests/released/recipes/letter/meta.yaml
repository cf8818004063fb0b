package:
  name: letter-split
  version: "2.0"
build:
  number: 3
  script:
    - mkdir -p $PREFIX/share/letter $PREFIX/include
    - cp $PREFIX/share/words/greeting.txt $PREFIX/share/letter/opening.txt
    - echo {{ tone }} > $PREFIX/share/letter/tone.txt
    - echo "#define LETTER 2" > $PREFIX/include/letter.h
requirements:
  host:
    - words
outputs:
  - name: letter
    files:
      - share/letter
    requirements:
      host:
        - words
    test:
      commands:
        - grep -x {{ tone }} $PREFIX/share/letter/tone.txt
  - name: letter-dev
    build:
      force_use_keys:
        - tone
    files:
      - include/letter.h
    requirements:
      run:
        - {{ pin_subpackage("letter", exact=True) }}
    test:
      commands:
        - test -f $PREFIX/include/letter.h
about:
  license: Apache-2.0
  license_file: LICENSE
  summary: Two outputs of one script, with a host dependency and two variants
