{{- range $name := list "plain" "repeats" "unknown" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    blank:
spec:
  {{- if not $.Values.autoscaling }}
  replicas: 2
  {{- end }}
  {{- if $.Values.recreate }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations:
    spec:
      containers:
        - name: app
          image: registry.example.com/app:1
          args: []
          resources:
          {{- if and $.Values.odd (eq $name "unknown") }}
          colour: red
          {{- end }}
          {{- if eq $name "repeats" }}
          env:
            - {name: MODE, value: chart}
            - {name: SEEN, value: $(MODE)}
            - {name: MODE, value: {{ $.Values.mode }}}
          {{- end }}
          {{- with $.Values.word }}
          workingDir: /{{ . }}
          {{- end }}
{{- end }}
{{- if .Values.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: plain
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: plain}
  maxReplicas: 5
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: plain
spec:
  type: {{ ternary "NodePort" "ClusterIP" .Values.recreate }}
  clusterIP: ""
  ports:
    - port: 80
      nodePort:
