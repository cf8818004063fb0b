recipe: {name: shared, version: '1'}
build: {prefix_detection: {ignore_binary_files: false}}
outputs:
  - package: {name: inherits}
  - package: {name: declines}
    build: {prefix_detection: {ignore_binary_files: true}}
