apiVersion: example.com/v1
kind: Website
metadata:
  name: sample
spec:
  image: nginx:1.29
  replicas: 1
