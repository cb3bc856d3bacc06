# The programs that tests need and Debian lacks. Tests skip without them, but fail in CI.
channels: [conda-forge]
dependencies:
  - kubernetes-helm
  - minio-server
