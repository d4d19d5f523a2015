---
# Needs: vdi-1 and vdi-2 with an A10, render-1 with an A2, and batch-1 with an A100.
scenario:
  name: fleet
