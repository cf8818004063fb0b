schema_version: 1
package: {name: single, version: '1'}
build: {prefix_detection: {ignore_binary_files: false}}
