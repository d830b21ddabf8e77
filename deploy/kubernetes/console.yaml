# The HTTP API and the web console. Put an Ingress with TLS in front of the Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: deskstream
      app.kubernetes.io/component: console
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deskstream
        app.kubernetes.io/component: console
    spec:
      containers:
        - name: deskstream
          image: deskstream
          args:
            - serve
            - --model=/models/model
            - --host=0.0.0.0
          ports:
            - name: http
              containerPort: 8080
          lifecycle:
            preStop: # keep answering until the Service has stopped sending requests here
              exec:
                command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector:
    app.kubernetes.io/name: deskstream
    app.kubernetes.io/component: console
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: console
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: deskstream
      app.kubernetes.io/component: console
