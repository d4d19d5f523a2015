"""What a cluster looks like, as typed values. Pure: no Ansible, no I/O, no clock."""
