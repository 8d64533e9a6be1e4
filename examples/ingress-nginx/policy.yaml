listen: 8080
forwardAuth: ingress-nginx
# The addresses of the controller's pods. Any other pod in this range is believed too.
trustedProxies: [10.0.0.0/8]
quotaPath: /quota

limits:
  client: { rate: 100/min, burst: 20, by: ip }
  login: { rate: 5/min, algorithm: sliding-log, match: { method: POST, path: /login } }

exempt: [{ path: /healthz }]
