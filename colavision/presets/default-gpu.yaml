extends: cola-cpu
