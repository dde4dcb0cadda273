apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-workers
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/component: workers
spec:
  # Replicas beyond the topic's partitions have nothing to read.
  replicas: 3
  # Lets the group settle before the next pod is replaced.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/component: workers
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tenon
        app.kubernetes.io/component: workers
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        prometheus.io/path: /metrics
    spec:
      # The last commit can take 30 s.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tenon
              app.kubernetes.io/component: workers
      containers:
        - name: tenon
          image: registry.example/tenon
          args: [run, /etc/tenon/workers.yaml, --listen, "0.0.0.0:9464", --log-format, json]
          envFrom:
            - configMapRef: {name: tenon-sources}
            - configMapRef: {name: tenon-lake}
          env:
            - {name: TMPDIR, value: /scratch}
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: tenon, key: MYSQL_PASSWORD}
            - name: CATALOG_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: tenon, key: CATALOG_CLIENT_SECRET, optional: true}
            - name: S3_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: tenon, key: S3_ACCESS_KEY_ID}
            - name: S3_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: tenon, key: S3_SECRET_ACCESS_KEY}
          ports:
            - {name: http, containerPort: 9464}
          # Only readiness asks /readyz: a restart would not help a long load or a server that is down.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Each worker holds the whole of every reference. No CPU limit, since throttling only adds lag.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: spec, mountPath: /etc/tenon, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: spec
          configMap: {name: tenon-workers-spec}
        - name: scratch
          emptyDir: {sizeLimit: 5Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenon-workers
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/component: workers
spec:
  maxUnavailable: 1
  # When a server is down no worker is ready, and that should not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/component: workers
