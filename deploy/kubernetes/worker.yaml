# Every agent but summaries. scaling.yaml sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: deskstream
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deskstream
        app.kubernetes.io/component: worker
    spec:
      containers:
        - name: deskstream
          image: deskstream
          args:
            - worker
            - --model=/models/model
            - --agents=spelling,intent,router,recalibrator,deals
          ports:
            - name: http
              containerPort: 8081
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: deskstream
      app.kubernetes.io/component: worker
