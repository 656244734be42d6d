# SPDX-License-Identifier: MIT
#
# The device plugin, on every node.
apiVersion: v1
kind: ServiceAccount
metadata: {name: accel-device-plugin, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: accel-device-plugin}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: accel-device-plugin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: accel-device-plugin}
subjects:
  - {kind: ServiceAccount, name: accel-device-plugin, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: accel-device-plugin, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: accel-device-plugin}
  template:
    metadata:
      labels: {app: accel-device-plugin}
    spec:
      serviceAccountName: accel-device-plugin
      priorityClassName: system-node-critical
      tolerations:
        - {key: qnpu.io/accel, operator: Exists}
      containers:
        - name: plugin
          image: localhost/qnpu:latest
          imagePullPolicy: Never
          command: [accel-device-plugin, --node=$(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
            # To list the devices, not to open them. /dev/accel disappears with the last device.
            - {name: dev, mountPath: /dev, readOnly: true}
          terminationMessagePath: /termination-log
      volumes:
        - name: sockets
          hostPath: {path: /var/lib/kubelet/device-plugins}
        - name: dev
          hostPath: {path: /dev}
