# yaml-language-server: $schema=../../policy.schema.json
listen: 127.0.0.1:${PORT:-8080}
upstream: ${DEMO_API:-http://127.0.0.1:3000}
admin:
  listen: 127.0.0.1:${ADMIN_PORT:-9090}
# Each run of the demo starts afresh. Without this line, slow limits outlive a restart.
state: none

limits:
  backend: { algorithm: fair-queue, by: tenant, match: { path: /reports } }
  client: { rate: 10/min, burst: 5, by: ip, match: { caller: anonymous } }
  daily:
    {
      rate: 3/day,
      by: tenant,
      match: { caller: known },
      except: { path: /reports },
      plans: { free: {}, pro: { rate: 1000/day } },
    }

exempt: [{ path: /healthz }]
