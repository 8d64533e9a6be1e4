domain: edge
descriptors:
  - key: remote_address
    rate_limit: { unit: minute, requests_per_unit: 100 }
  # Tokens that the API reports in X-Tokens-Used, after it has answered.
  - key: tenant
    rate_limit:
      { unit: hour, requests_per_unit: 50000, algorithm: sliding-window, count_refused: true }
