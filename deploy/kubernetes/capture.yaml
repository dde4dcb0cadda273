apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-capture
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/component: capture
spec:
  # A second process would replace the first, so there is never more than one, even during an update.
  # It has no disruption budget, which for one replica could only block the drain of a node.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/component: capture
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tenon
        app.kubernetes.io/component: capture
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
      containers:
        - name: tenon
          image: registry.example/tenon
          args: [run, /etc/tenon/capture.yaml, --listen, "0.0.0.0:9464", --log-format, json]
          envFrom:
            - configMapRef: {name: tenon-sources}
          env:
            - {name: TMPDIR, value: /scratch}
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: tenon, key: MYSQL_PASSWORD}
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
          # No CPU limit, since throttling only adds lag.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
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
          configMap: {name: tenon-capture-spec}
        - name: scratch
          emptyDir: {sizeLimit: 5Gi}
