# Envoy's ext_proc filter. Weirgate is on port 9002, and the API on 3000.
static_resources:
  listeners:
    - address: { socket_address: { address: 0.0.0.0, port_value: 8000 } }
      # Envoy holds a body that a limit reads, and gives a 413 for one above this. Keep it at the policy's maxBody.
      per_connection_buffer_limit_bytes: 33554432
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # The caller is whoever connects, and not whoever X-Forwarded-For names.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      # The default of 15 s is too short for a language model.
                      routes: [{ match: { prefix: / }, route: { cluster: api, timeout: 600s } }]
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service: { envoy_grpc: { cluster_name: weirgate } }
                      request_attributes: [source.address, xds.cluster_name]
                      # Weirgate asks for a body only when a limit needs it.
                      allow_mode_override: true
                      message_timeout: 2s
                      # Weirgate asks for more time when a request waits in a queue.
                      max_message_timeout: 3600s
                      # With true, requests pass unlimited while Weirgate is down.
                      failure_mode_allow: false
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: weirgate
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: { max_concurrent_streams: 1000 } }
      # Each request in flight is a stream here, and the default allows only 1,024.
      circuit_breakers: { thresholds: [{ max_requests: 100000, max_pending_requests: 100000 }] }
      load_assignment:
        cluster_name: weirgate
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 9002 } } }
    - name: api
      load_assignment:
        cluster_name: api
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }
