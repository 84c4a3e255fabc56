about: Every subset of the experts, under the coordinator
config: cola-cpu
set: {method: cola, panel: subsets}
