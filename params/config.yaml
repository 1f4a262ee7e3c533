defaults:
  - _self_
  - verdicts
  - probe: matched
  - study: demo

root: ${oc.env:STUDY_ROOT,data}  # holds store/ and results/
datasets: ${oc.env:STUDY_DATASETS,${root}/datasets}
rehearse: false
stage: all  # or traces, gpu, notebooks
regenerate: false  # pay for traces even though another engine has written them
variant: null  # a name under which to keep results apart, or main for the study's own

# The studies that the paper shows. A later one replaces an earlier one's results for
# the same model and notebook.
published: [account, small, reasoner, gap, workshop, minimum, full]
beside: [pair, rotary]  # shown in sections of their own, and not among the other models
lead_model: r1_qwen_7b  # for figures of one model; the largest, until this has run

# For `study paper --latex`.
submission:
  authors: []  # such as [{name: A, affiliation: B}]; with none it is anonymous
  style: null  # the name of a venue's .sty file, which you put in venue/
  options: []
  bibliography_style: plainnat

# Thinking tokens: whole words of the generated text, in any case.
markers: [wait, hmm, so, therefore, thus, hence, because, since, but, however,
          actually, alternatively, let]

machine:
  launcher: local  # or slurm
  workers: null  # at once; by default one for each GPU, or one without
  batch_tokens: 2048  # in one forward pass
  batch_traces: 64  # generated at once
  memory_gb: null  # of the weights to hold in memory; by default what is free
  drop_weights: false  # delete a model's download once its states are stored
  slurm: {timeout_min: 720, cpus_per_task: 8}  # passed to submitit

# For `study plan`.
rate: 0  # dollars for one GPU-hour
budget: null
passes_cut_order: 2  # the costly passes, among the `cut_order` of params/notebook/
costs:
  hardware: CPU  # only timings taken on this hardware count as measured
  memory_gb: 16
  teraflops: 0.12  # sustained in a forward pass
  block_milliseconds: 2  # for each block in a decoding step, whatever the batch
  prompt_tokens: 200  # of a problem that is not at hand
  reasoning_tokens: 1500  # in a reasoning model's trace
  answer_tokens: 300  # in any other model's
  server_gb_per_second: 20  # at which a server reads the weights in a decoding step
  download_mb_per_second: 100
  load_mb_per_second: 500  # of a checkpoint, from disk
  copy_mb_per_second: 30  # of the store, to the machine at home
  fit_seconds: 10  # for one call for fits: 1,000 problems, five seeds and five folds
  fit_workers: 1  # notebooks that run at once, each on two cores
