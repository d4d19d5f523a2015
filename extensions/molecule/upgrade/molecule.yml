---
# Needs: gpu-1 in container mode, operator 25.10.0 installed by Helm, helm, and CHART naming the 25.10.1 chart.
scenario:
  name: upgrade
