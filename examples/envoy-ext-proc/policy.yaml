extProc: 127.0.0.1:9002
quotaPath: /quota

limits:
  client: { rate: 100/min, burst: 20, by: ip }
  login: { rate: 5/min, algorithm: sliding-log, match: { method: POST, path: /login } }
  account: { rate: 20/h, by: body:email, match: { method: POST, path: /login } }
  backend: { algorithm: fair-queue }

exempt: [{ path: /healthz }]
