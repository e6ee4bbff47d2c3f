apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 2
  selector:
    matchLabels:
      site: {{ .Release.Name }}
  template:
    metadata:
      labels:
        site: {{ .Release.Name }}
        text: {{ .Values.text }}
    spec:
      containers:
        - name: site
          image: localhost/busybox:1
          readinessProbe:
            exec:
              command: [{{ .Values.probe | quote }}]
            periodSeconds: 3
            timeoutSeconds: 10
