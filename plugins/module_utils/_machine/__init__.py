"""The node state machine and the rollout that schedules it. Pure: time is an argument."""
