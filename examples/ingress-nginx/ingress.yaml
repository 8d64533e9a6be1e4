# Weirgate is the Service weirgate on port 8080, and the API is the Service api on 3000.
# The snippets need `allow-snippet-annotations: "true"` and `annotations-risk-level: Critical` in
# the controller's ConfigMap. Do not set auth-cache-key: a cached answer is not counted.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: api
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://weirgate.default.svc.cluster.local:8080/
    # The answer to quotaPath comes in a header.
    nginx.ingress.kubernetes.io/proxy-buffer-size: 32k
    nginx.ingress.kubernetes.io/auth-snippet: |
      # X-Original-URL has the Host header, but a whole URL in the request line chooses the server.
      proxy_set_header X-Forwarded-Host "$host, $http_x_forwarded_host";
      # While Weirgate is down, nginx answers 500. If the policy only limits, this line lets all traffic pass instead.
      # error_page 502 504 = @weirgate_down;
      proxy_connect_timeout 1s;
    nginx.ingress.kubernetes.io/configuration-snippet: |
      auth_request_set $weirgate_status $upstream_http_x_weirgate_status;
      auth_request_set $weirgate_body $upstream_http_x_weirgate_body;
      auth_request_set $weirgate_retry $upstream_http_retry_after;
      auth_request_set $weirgate_cache $upstream_http_cache_control;
      auth_request_set $weirgate_limit $upstream_http_x_ratelimit_limit;
      auth_request_set $weirgate_remaining $upstream_http_x_ratelimit_remaining;
      auth_request_set $weirgate_reset $upstream_http_x_ratelimit_reset;
      auth_request_set $weirgate_id $upstream_http_x_request_id;
      auth_request_set $weirgate_consumer $upstream_http_x_weirgate_consumer;
      auth_request_set $weirgate_tenant $upstream_http_x_weirgate_tenant;
      auth_request_set $weirgate_plan $upstream_http_x_weirgate_plan;
      proxy_set_header X-Weirgate-Consumer $weirgate_consumer;
      proxy_set_header X-Weirgate-Tenant $weirgate_tenant;
      proxy_set_header X-Weirgate-Plan $weirgate_plan;
      error_page 401 403 = @weirgate_refused;
      proxy_hide_header X-RateLimit-Limit;
      proxy_hide_header X-RateLimit-Remaining;
      proxy_hide_header X-RateLimit-Reset;
      add_header X-RateLimit-Limit $weirgate_limit always;
      add_header X-RateLimit-Remaining $weirgate_remaining always;
      add_header X-RateLimit-Reset $weirgate_reset always;
    nginx.ingress.kubernetes.io/server-snippet: |
      location @weirgate_down {
        return 204;
      }
      # auth_request can deny only with 401 or 403, so Weirgate sends its real answer in headers.
      location @weirgate_refused {
        types { }
        default_type application/json;
        add_header Retry-After $weirgate_retry always;
        add_header Cache-Control $weirgate_cache;
        add_header X-Request-Id $weirgate_id always;
        add_header X-RateLimit-Limit $weirgate_limit always;
        add_header X-RateLimit-Remaining $weirgate_remaining always;
        add_header X-RateLimit-Reset $weirgate_reset always;
        if ($weirgate_status = 200) { return 200 $weirgate_body; }
        if ($weirgate_status = 429) { return 429 $weirgate_body; }
        if ($weirgate_status = 503) { return 503 $weirgate_body; }
        if ($weirgate_status = 400) { return 400 $weirgate_body; }
        if ($weirgate_status = 402) { return 402 $weirgate_body; }
        if ($weirgate_status = 401) { return 401 $weirgate_body; }
        if ($weirgate_status = 414) { return 414 $weirgate_body; }
        if ($weirgate_status = 500) { return 500 $weirgate_body; }
        return 403 $weirgate_body;
      }
spec:
  ingressClassName: nginx
  rules:
    - host: api.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: api, port: { number: 3000 } } }
