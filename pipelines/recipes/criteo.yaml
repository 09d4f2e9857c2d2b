# Every model, both baselines and their blend, with ctrflow's defaults, on all rows of --data.
dims: [16]
