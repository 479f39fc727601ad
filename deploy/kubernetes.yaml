# recsys as a native sidecar (Kubernetes 1.29 or later): it is ready before the application starts,
# and stops after it. A StatefulSet gives each pod a journal that outlives it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fulfilment
spec:
  serviceName: fulfilment
  selector:
    matchLabels: {app: fulfilment}
  template:
    metadata:
      labels: {app: fulfilment}
    spec:
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: recsys
          image: recsys:0.1.0  # built from deploy/Dockerfile
          restartPolicy: Always
          env:
            - {name: RECSYS_SOCKET_MODE, value: "660"}
            - {name: RECSYS_THREADS, value: "1"}  # match the CPU request
            # The kubelet dials the pod's address without TLS. This port answers only health checks.
            - {name: RECSYS_HEALTH_LISTEN, value: "0.0.0.0:9465"}
            - {name: RECSYS_METRICS, value: "0.0.0.0:9464"}
            - {name: RECSYS_PUBLIC_METRICS, value: "true"}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            grpc: {port: 9465}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            grpc: {port: 9465}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            # For 50,000 products. The first start also compiles the kernels, a reload holds two
            # bundles at once, and a large call adds up to 300 MB.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/recsys}
            - {name: state, mountPath: /var/lib/recsys}
            - {name: temporary, mountPath: /tmp}
            - {name: bundles, mountPath: /srv/recsys, readOnly: true}
      containers:
        - name: application
          image: fulfilment:1.0.0  # yours: it connects to unix:/run/recsys/recsys.sock
          volumeMounts:
            - {name: socket, mountPath: /run/recsys}
      volumes:
        - name: socket
          emptyDir: {}
        - name: temporary  # the root is read-only
          emptyDir: {}
        - name: bundles  # holds the folder `bundle`
          persistentVolumeClaim: {claimName: recsys-bundles}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
