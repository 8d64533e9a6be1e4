upstream: http://127.0.0.1:3000
quotaPath: /quota

limits:
  login:
    rate: 5/min
    algorithm: sliding-log
    match: { method: POST, path: /login }
    refundOn: [200]
  api:
    rate: 2/s
    burst: 10
    by: tenant
    match: { path: /api/* }
    plans: { pro: { rate: 10/s, burst: 50, queue: 10 } }
  exports: { algorithm: concurrency, max: 2, by: tenant, match: { path: /exports } }
  tokens: { rate: 10000/day, tokens: total, by: tenant, match: { path: /v1/chat/completions } }
