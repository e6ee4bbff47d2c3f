apiVersion: v2
name: web
description: A Deployment, a ConfigMap, and any objects that a test lists
version: 1.0.0
