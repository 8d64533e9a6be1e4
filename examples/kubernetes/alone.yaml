# One gateway that keeps its usage on a volume. Set the image and the upstream.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weirgate
data:
  policy.yaml: |
    listen: 8080
    upstream: http://api:3000
    trustedProxies: [10.0.0.0/8] # your ingress or load balancer
    admin: { listen: 9090 }
    drainTimeout: 25s
    limits:
      client: { rate: 100/min, burst: 20 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weirgate
spec:
  replicas: 1 # a second would count alone, and double every limit
  serviceName: weirgate
  selector:
    matchLabels: { app: weirgate }
  template:
    metadata:
      labels: { app: weirgate }
    spec:
      terminationGracePeriodSeconds: 45 # more than drainTimeout
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      containers:
        - name: weirgate
          image: weirgate:0.2.0
          args: [serve, /etc/weirgate/policy.yaml]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - { name: policy, mountPath: /etc/weirgate, readOnly: true }
            - { name: state, mountPath: /var/lib/weirgate }
      volumes:
        - { name: policy, configMap: { name: weirgate } }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: weirgate
spec:
  selector: { app: weirgate }
  ports:
    - { name: http, port: 80, targetPort: http }
