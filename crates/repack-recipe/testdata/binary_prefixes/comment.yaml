schema_version: 1
package: {name: silent, version: '1'}
# ignore_binary_files: false
