image: web:1
replicas: 1
data:
  greeting: hello
objects: []
