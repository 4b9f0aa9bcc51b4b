repo:
  namespace: sinew
  api: v2.0
