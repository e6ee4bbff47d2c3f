apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                word: {type: string}
                colour: {type: string, default: grey}
                parts: {type: object, properties: {word: {type: string}}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
