# Two gateways, on ports 8081 and 8082, that share their limits through one Redis.
x-gateway: &gateway
  build: ../..
  volumes: ["./policy:/etc/weirgate:ro"]
  depends_on: [redis, api]
  # Longer than the gateway's drainTimeout.
  stop_grace_period: 30s

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8082:8080"]
  redis:
    image: redis:7
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, noeviction]
  api:
    image: nginx:stable
