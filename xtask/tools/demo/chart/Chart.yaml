apiVersion: v2
name: agent
description: One object for each way in which the operator can own something
version: 0.1.0
