# Traefik's dynamic configuration. Weirgate is on port 8080, and the API on 3000.
http:
  middlewares:
    weirgate:
      forwardAuth:
        address: http://127.0.0.1:8080
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [weirgate]
      service: api
  services:
    api:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]
