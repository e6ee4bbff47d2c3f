apiVersion: batch/v1
kind: Job
metadata:
  name: prepare
  annotations:
    helm.sh/hook: pre-install,pre-delete
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    metadata:
      labels: {step: prepare}
    spec:
      restartPolicy: Never
      containers:
        - name: step
          image: registry.example.com/app:1
          env: [{name: MODE, value: chart}, {name: MODE, value: {{ .Values.mode }}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  generateName: note-
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: hook-failed
