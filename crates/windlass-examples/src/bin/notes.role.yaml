# The program's ClusterRole. `WINDLASS_ROLE=add cargo xtask e2e tour` adds what its tour needs.
- {apiGroups: [""], resources: ["events"], verbs: ["create", "patch"]}
- {apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch"]}
- {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["create"]}
- {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], resourceNames: ["notes.example.com"], verbs: ["get", "patch"]}
- {apiGroups: ["example.com"], resources: ["notes"], verbs: ["get", "list", "watch", "patch"]}
- {apiGroups: ["example.com"], resources: ["notes/status"], verbs: ["patch"]}
