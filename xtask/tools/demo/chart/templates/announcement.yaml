apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
  namespace: kube-public
data:
  namespace: {{ .Release.Namespace | quote }}
