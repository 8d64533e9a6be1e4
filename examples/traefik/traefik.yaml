# Traefik's static configuration.
entryPoints:
  web:
    address: ":8000"
    # Behind a load balancer, name it here and in the policy's trustedProxies.
    # Never set `insecure`, which lets any caller choose its address.
    forwardedHeaders:
      trustedIPs: []
providers:
  file:
    filename: dynamic.yaml
