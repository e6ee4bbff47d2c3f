apiVersion: v2
name: soak
description: One child that a reference owns, and one that only annotations can
version: 1.0.0
