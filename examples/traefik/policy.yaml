forwardAuth: traefik
# Traefik, and any load balancer in front of it.
trustedProxies: [127.0.0.1]
quotaPath: /quota

limits:
  client: { rate: 100/min, burst: 20, by: ip }
  login: { rate: 5/min, algorithm: sliding-log, match: { method: POST, path: /login } }

exempt: [{ path: /healthz }]
