# Puts Istio's ingress gateway under a Weirgate whose policy has `extProc: 0.0.0.0:9002`.
# Name that port `grpc` in Weirgate's Service, so that Istio speaks HTTP/2 to it.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: weirgate
  namespace: istio-system
spec:
  workloadSelector:
    labels: { istio: ingressgateway }
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: { name: envoy.filters.http.router }
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ext_proc
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            grpc_service:
              envoy_grpc:
                cluster_name: outbound|9002||weirgate.default.svc.cluster.local
                authority: weirgate.default.svc.cluster.local
            request_attributes: [source.address, xds.cluster_name]
            allow_mode_override: true
            message_timeout: 2s
            # Weirgate asks for more time when a request waits in a queue.
            max_message_timeout: 3600s
            # With true, requests pass unlimited while Weirgate is down.
            failure_mode_allow: false
    # Envoy holds a body that a limit reads, and gives a 413 for one above this. Keep it at the policy's maxBody.
    - applyTo: LISTENER
      match: { context: GATEWAY }
      patch:
        operation: MERGE
        value: { per_connection_buffer_limit_bytes: 33554432 }
