# The paper's §4.6.
question: How many labelled images is one mask worth?
vary:
  data.train_size: [1000, 2000, 3000, 4000, 5000, 6000, 7000]
  data.mask_count: [0, 200, 600, 1000] # 0 is the baseline
scale_to_fit: true # smaller data gets these counts in proportion
seeds: [0]
