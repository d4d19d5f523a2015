---
# Needs: gpu-1, with one A2.
scenario:
  name: switch
