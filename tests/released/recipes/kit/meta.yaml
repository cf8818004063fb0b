package:
  name: kit
  version: "1.0"
source:
  url: https://vendor.invalid/kit-1.0.tar.gz  # [origin == "vendor"]
  url: https://vendor.invalid/copies/kit-1.0.tar.gz  # [origin == "copy"]
  sha256: a0662780794d49b72260086ce593d1d2a68874a99c370f6aa71576c8198c244f
test:
  commands:
    - grep -x "prefix=$PREFIX" $PREFIX/lib/pkgconfig/kit.pc
about:
  license: Apache-2.0
  summary: Every key of extra/repack
extra:
  repack:
    format: 1
    alternatives:
      - origin
    derive:
      - glibc
      - cuda_arch
    gpu_floor: sm_70
    allow:
      - lint: missing-license
        path: kit
        reason: the terms are in the manual
    install:
      - { from: include, to: include/, links: true }
      - { from: docs/*, to: share/kit/, exclude: docs/*.tmp }
      - { link: include/kit-1.h, target: include/kit.h }
      - { write: lib/pkgconfig/kit.pc, text: "prefix={{ PREFIX }}" }
      - { edit: include/kit.h, replace: draft, with: final }
