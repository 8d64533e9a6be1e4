# Traefik's dynamic configuration. Weirgate is on port 8080, and the API on 3000.
http:
  middlewares:
    weirgate:
      chain:
        middlewares: [weirgate-clean, weirgate-ask]
    # A load balancer passes these on from its callers, and Traefik would then believe them.
    weirgate-clean:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
          X-Forwarded-Host: ""
    weirgate-ask:
      forwardAuth:
        address: http://127.0.0.1:8080
        # Without this, all the clients of a load balancer count as one.
        trustForwardHeader: true
        # These take the place of a caller's own.
        authResponseHeaders: [X-Request-Id, X-Weirgate-Consumer, X-Weirgate-Tenant, X-Weirgate-Plan]
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [weirgate]
      service: api
    # The policy's quotaPath. Traefik would take a 200 from forwardAuth to admit, so it is routed.
    quota:
      rule: Path(`/quota`) && Method(`GET`)
      middlewares: [weirgate-clean]
      service: weirgate
  services:
    weirgate:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:8080" }]
    api:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]
