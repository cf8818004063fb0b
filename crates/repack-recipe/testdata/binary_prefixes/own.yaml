recipe: {name: own, version: '1'}
outputs:
  - package: {name: asks}
    build: {prefix_detection: {ignore_binary_files: false}}
  - package: {name: declines}
    build: {prefix_detection: {ignore_binary_files: true}}
  - package: {name: silent}
