# Two gateways, on ports 8081 and 8082, that share their limits through one Redis, and their
# customers through one PostgreSQL. Run it as: POSTGRES_PASSWORD=… ADMIN_TOKEN=… docker compose up
x-gateway: &gateway
  build: ../..
  volumes: ["./policy:/etc/weirgate:ro"]
  depends_on: [redis, postgres, api]
  environment:
    DATABASE_URL: postgres://weirgate:${POSTGRES_PASSWORD:?}@postgres/weirgate
    ADMIN_TOKEN: ${ADMIN_TOKEN:?}
  # Longer than the gateway's drainTimeout.
  stop_grace_period: 30s

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9090:9090"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8082:8080"]
  redis:
    image: redis:7
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, noeviction]
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: weirgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
  api:
    image: nginx:stable

volumes:
  postgres:
