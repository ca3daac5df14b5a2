# One server, with no privileges. See docs/containers.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tabard
data:
  # Name your own clients here. Their root has no power beyond these files.
  exports: |
    /  192.0.2.0/24(rw, source=/data/files, owners=xattr, no_root_squash)
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tabard-data
spec:
  # Its file system needs `user.` attributes, as ext4 and XFS have.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  # Apart from the files: a client could fill their volume, and then the server would not start.
  name: tabard-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tabard
spec:
  # Only one server at a time may use the volumes.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: tabard
  template:
    metadata:
      labels:
        app: tabard
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start makes every file writable by the group, which voids its recorded owner.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The volume's top folder is not the server's own, so it serves one below. That must
        # not inherit the set-group-id bit, which would give all files the server's group.
        - name: folders
          image: localhost/tabard:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "test -d /data/files || install -d -m 00755 /data/files"]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: server
          image: localhost/tabard:latest
          imagePullPolicy: IfNotPresent
          args: [serve, --exports=/config/exports, --nfs-versions=4, --no-rpcbind, --metrics=0.0.0.0:9049]
          securityContext: *unprivileged
          readinessProbe:
            httpGet: {path: /health, port: 9049}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: state, mountPath: /data/state}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: tabard-data
        - name: state
          persistentVolumeClaim:
            claimName: tabard-state
        - name: config
          configMap:
            name: tabard
---
apiVersion: v1
kind: Service
metadata:
  name: tabard
spec:
  type: LoadBalancer
  # Exports go by the client's address, which the default policy replaces with a node's.
  externalTrafficPolicy: Local
  selector:
    app: tabard
  ports:
    - {name: nfs, port: 2049}
