apiVersion: example.com/v1
kind: Widget
metadata:
  name: nulls
spec:
  word: {{ .Values.word }}
  colour:
  free: {unset: null}
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: emptied
spec:
  parts: { {{- with .Values.word }}word: {{ . }}{{ end -}} }
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: emptied-without-schema
spec:
  free:
    parts: { {{- with .Values.word }}word: {{ . }}{{ end -}} }
