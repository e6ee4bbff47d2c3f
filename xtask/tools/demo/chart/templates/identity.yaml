apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-identity
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- $name := printf "%s-identity" .Release.Name }}
  key: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "key" (randAlphaNum 32 | b64enc) | quote }}
