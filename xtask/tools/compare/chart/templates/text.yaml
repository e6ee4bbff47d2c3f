apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: first}
    data: &both
      kept: |+
        text

      on: a key that is a boolean
      date: 2026-01-02
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: second}, data: *both}
---
apiVersion: v1
kind: Secret
metadata:
  name: password
stringData:
  kept: {{ lookup "v1" "Secret" .Release.Namespace "password" | dig "data" "kept" (randAlpha 16 | b64enc) | b64dec | quote }}
  last: |+
    one newline stays
{{ " " }}
