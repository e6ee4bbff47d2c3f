# The program's ClusterRole. `WINDLASS_ROLE=add cargo xtask e2e tour` adds what its tour needs.
- {apiGroups: [""], resources: ["events"], verbs: ["create", "patch"]}
- {apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch"]}
- {apiGroups: [""], resources: ["secrets"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
- {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["create"]}
- {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], resourceNames: ["reflections.example.com"], verbs: ["get", "patch"]}
- {apiGroups: ["example.com"], resources: ["reflections"], verbs: ["get", "list", "watch", "patch"]}
- {apiGroups: ["example.com"], resources: ["reflections/finalizers"], verbs: ["update"]}
- {apiGroups: ["example.com"], resources: ["reflections/status"], verbs: ["patch"]}
