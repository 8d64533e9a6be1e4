# Puts the Gateway `eg` under a Weirgate whose policy has `extProc: 0.0.0.0:9002`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: weirgate
spec:
  targetRefs:
    - { group: gateway.networking.k8s.io, kind: Gateway, name: eg }
  extProc:
    - backendRefs: [{ name: weirgate, port: 9002 }]
      backendSettings:
        # Each request in flight is a stream here, and the default allows only 1,024.
        circuitBreaker: { maxParallelRequests: 100000, maxPendingRequests: 100000 }
      processingMode:
        request: { attributes: [source.address] }
        response: {}
        allowModeOverride: true
      # Envoy Gateway lets no processor ask for more time, so this must be longer than any wait in a queue.
      messageTimeout: 30s
      # With true, requests pass unlimited while Weirgate is down.
      failOpen: false
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: weirgate-bodies
spec:
  targetRefs:
    - { group: gateway.networking.k8s.io, kind: Gateway, name: eg }
  # Envoy holds a body that a limit reads, and gives a 413 for one above this. Keep it at the policy's maxBody.
  connection: { bufferLimit: 32Mi }
