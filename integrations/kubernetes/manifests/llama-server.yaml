# SPDX-License-Identifier: MIT
#
# llama-server on one device for each replica, behind a Service.
apiVersion: apps/v1
kind: Deployment
metadata: {name: llama-server}
spec:
  selector:
    matchLabels: {app: llama-server}
  template:
    metadata:
      labels: {app: llama-server}
    spec:
      terminationGracePeriodSeconds: 90
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: llama-server}
      containers:
        - name: server
          image: localhost/qnpu-llama:latest
          imagePullPolicy: Never
          command: [llama-server, --model, /model.gguf, --host, 0.0.0.0, --port, "8080"]
          args: [--parallel, "4", --ctx-size, "4096", --metrics]
          env:
            - {name: ACCEL_BACKEND, value: drm}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            limits: {qnpu.io/accel: 1}
          # A restarted container would keep its device. A failed pod is replaced, and the new
          # one gets a healthy device. Kubernetes 1.34 needs the gate ContainerRestartRules.
          restartPolicy: Never
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 200
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          # An idle server would not notice that its device has failed.
          livenessProbe:
            exec:
              command: [accel-smi, health]
            periodSeconds: 15
            timeoutSeconds: 60
            failureThreshold: 1
            terminationGracePeriodSeconds: 1
          # The server drops its requests on SIGTERM. By then the Service has stopped sending
          # it new ones, and those in flight have had this long to finish.
          lifecycle:
            preStop:
              sleep: {seconds: 30}
          volumeMounts:
            - {name: model, mountPath: /model.gguf, readOnly: true}
      volumes:
        - name: model
          hostPath: {path: /var/lib/qnpu/model.gguf, type: File}
---
apiVersion: v1
kind: Service
metadata: {name: llama-server}
spec:
  selector: {app: llama-server}
  ports:
    - {name: http, port: 8080, targetPort: http}
