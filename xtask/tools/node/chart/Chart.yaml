apiVersion: v2
name: site
description: What the test on a node installs
version: 0.1.0
