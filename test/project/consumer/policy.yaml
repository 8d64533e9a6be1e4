limits:
  client: { rate: 1/h }
