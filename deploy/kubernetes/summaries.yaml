# Summaries are slow and nothing waits for them, so they get cores of their own.
# Set replicas to 1 or more if the bundle was trained with --summaries.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: summaries
spec:
  replicas: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: deskstream
      app.kubernetes.io/component: summaries
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deskstream
        app.kubernetes.io/component: summaries
    spec:
      containers:
        - name: deskstream
          image: deskstream
          args:
            - worker
            - --model=/models/model
            - --agents=summaries
          ports:
            - name: http
              containerPort: 8081
