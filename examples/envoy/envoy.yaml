# Envoy's HTTP ext_authz filter. Weirgate is on port 8080, and the API on 3000.
static_resources:
  listeners:
    - address: { socket_address: { address: 0.0.0.0, port_value: 8000 } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # Adds the client's address to X-Forwarded-For.
                use_remote_address: true
                # The answer to quotaPath comes as a 203, since a 200 admits.
                local_reply_config:
                  mappers:
                    - filter:
                        status_code_filter:
                          comparison:
                            op: EQ
                            value: { default_value: 203, runtime_key: weirgate.balances }
                      status_code: 200
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      # The API's own would be joined with Weirgate's.
                      response_headers_to_remove:
                        [x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset]
                      routes: [{ match: { prefix: / }, route: { cluster: api } }]
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      # Callers can name another method, host or path in many X- headers, however
                      # they spell them. Add any other header that a limit is keyed or matched by.
                      allowed_headers:
                        patterns: [{ safe_regex: { regex: "x[^a-z0-9].*|forwarded|cookie" } }]
                      http_service:
                        # No path_prefix: Weirgate reads the path as it arrives.
                        server_uri:
                          { uri: "http://127.0.0.1:8080", cluster: weirgate, timeout: 0.25s }
                        authorization_response:
                          # These take the place of a caller's own.
                          allowed_upstream_headers:
                            patterns: [{ prefix: x-weirgate- }, { exact: x-request-id }]
                          allowed_client_headers_on_success:
                            patterns: [{ prefix: x-ratelimit- }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: weirgate
      load_assignment:
        cluster_name: weirgate
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8080 } } }
    - name: api
      load_assignment:
        cluster_name: api
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }
