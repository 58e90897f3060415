self-hosted-runner:
  labels: [crossdock-large]
