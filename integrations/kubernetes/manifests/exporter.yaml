# SPDX-License-Identifier: MIT
#
# accel-smi on every node: metrics for Prometheus, and the external metrics API.
apiVersion: v1
kind: ServiceAccount
metadata: {name: accel-exporter, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: accel-exporter, namespace: kube-system}
rules:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: accel-exporter, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: accel-exporter}
subjects:
  - {kind: ServiceAccount, name: accel-exporter, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: accel-exporter, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: accel-exporter}
  template:
    metadata:
      labels: {app: accel-exporter}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9400"}
    spec:
      serviceAccountName: accel-exporter
      tolerations:
        - {key: qnpu.io/accel, operator: Exists}
      containers:
        - name: exporter
          image: localhost/qnpu:latest
          imagePullPolicy: Never
          command:
            - accel-smi
            - metrics
            - --listen=0.0.0.0:9400
            - --api-listen=0.0.0.0:9443
            - --service=kube-system/accel-exporter
            - --client-ca=/authorities/requestheader-client-ca-file
          ports:
            - {name: metrics, containerPort: 9400}
            - {name: api, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: authorities, mountPath: /authorities}
            # To list the devices, not to open them. /dev/accel disappears with the last device.
            - {name: dev, mountPath: /dev, readOnly: true}
          terminationMessagePath: /termination-log
      volumes:
        - name: authorities
          configMap: {name: extension-apiserver-authentication}
        - name: dev
          hostPath: {path: /dev}
---
apiVersion: v1
kind: Service
metadata: {name: accel-exporter, namespace: kube-system}
spec:
  selector: {app: accel-exporter}
  ports:
    - {name: metrics, port: 9400, targetPort: metrics}
    - {name: api, port: 443, targetPort: api}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  service: {name: accel-exporter, namespace: kube-system, port: 443}
  # Each exporter signs its own certificate. It does check the API server's.
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
