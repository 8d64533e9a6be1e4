upstream: http://api:80
store: redis://redis:6379
database: ${DATABASE_URL}
admin: { listen: 9090, token: "${ADMIN_TOKEN}" }

limits:
  client: { rate: 10/min, burst: 5, by: ip }
