# The scale notebook on a Llama backbone. It checks feasibility, and is not controlled.
defaults: [1_scale, _self_]
source: 1_scale
cut_order: 1
listed_models_only: true
