upstream: http://api:80
store: redis://redis:6379

limits:
  client: { rate: 10/min, burst: 5, by: ip }
