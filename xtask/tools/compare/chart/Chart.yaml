apiVersion: v2
name: oddities
description: What Helm 3 accepts, and server-side apply or a careless reader would change
version: 1.0.0
