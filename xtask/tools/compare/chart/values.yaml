odd: true
recreate: false
autoscaling: false
mode: user
