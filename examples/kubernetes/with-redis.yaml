# Three gateways that share their limits through Redis, and their customers through PostgreSQL.
# Set the image, the upstream and the Redis, and make the secret:
#   kubectl create secret generic weirgate --from-literal=DATABASE_URL=postgres://… --from-literal=ADMIN_TOKEN=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: weirgate
data:
  policy.yaml: |
    listen: 8080
    upstream: http://api:3000
    trustedProxies: [10.0.0.0/8] # your ingress or load balancer
    store: { url: "redis://redis:6379", minNodes: 3 } # as many as replicas
    database: ${DATABASE_URL}
    admin: { listen: 9090, token: "${ADMIN_TOKEN}" }
    drainDelay: 10s
    drainTimeout: 25s
    limits:
      client: { rate: 100/min, burst: 20 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weirgate
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: weirgate }
  template:
    metadata:
      labels: { app: weirgate }
    spec:
      terminationGracePeriodSeconds: 45 # more than drainDelay and drainTimeout together
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      containers:
        - name: weirgate
          image: weirgate:0.2.0
          args: [serve, /etc/weirgate/policy.yaml]
          envFrom:
            - secretRef: { name: weirgate }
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
        - { name: state, emptyDir: {} } # copies, and usage that waits for the database
---
apiVersion: v1
kind: Service
metadata:
  name: weirgate
spec:
  selector: { app: weirgate }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weirgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: weirgate }
