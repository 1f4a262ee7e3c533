# A check holds when the whole 95% interval of its measure is inside its bounds, and
# fails when the whole interval is outside, even once it is widened for the number of
# checks. A `premise` cannot fail: without it, the claim is not testable.
# docs/verdicts.md defines the measures.
# A result is judged only by the rules that it ran under. Changing a bound makes
# `study verify` report earlier results as stale.
verdicts:
  # ---- Does the phenomenon generalise? These use the workshop's probes, held out.
  workshop:
    text: The workshop's last-block gap reappears under its own protocol.
    plan: "Starting point: the Euclidean probe fails at the 7B distill's last block."
    notebook: 0_workshop
    study: workshop
    checks:
      # That protocol stops at 100 steps by definition, so it need not converge.
      - &gap {measure: workshop_gap, above: 0.1, converged: 0, models: [r1_qwen_7b],
              otherwise: a model that should show the gap does not}
  prontoqa:
    text: The gap also appears on problems from PrOntoQA's own generator.
    plan: "Branch 3: PrOntoQA stays as the baseline."
    notebook: 0_workshop
    study: workshop
    checks:
      - {<<: *gap, measure: replication_gap}
  contrast:
    text: The 7B reasoning model shows the gap, and the standard model does not.
    plan: "Starting point: the standard model's Euclidean probe holds."
    nowhere: no gap anywhere
    notebook: 0_workshop
    study: workshop
    checks:
      - *gap
      - &no_gap {measure: workshop_gap, below: 0.1, converged: 0, control: true,
                 models: [qwen_7b], otherwise: standard models show it too}
  rotary:
    text: The gap does not depend on loading the distill with the wrong rotary base.
    plan: "Added: the public copy of the workshop code may have loaded it that way."
    notebook: 0_workshop
    study: workshop
    checks:
      - &premise {<<: *gap, premise: true, otherwise: there is no gap to explain,
                  models: [r1_qwen_7b, r1_qwen_7b_wrapped]}
      - {measure: workshop_gap, less: r1_qwen_7b_wrapped, above: -0.15, converged: 0,
         models: [r1_qwen_7b], otherwise: the wrong base widens the gap}
  late_compression:
    text: The 7B distill's last blocks compress as reported, and more than the standard model's.
    plan: "Starting point: norm and participation ratio fall; norm variance and isotropy rise."
    notebook: 0_workshop
    study: workshop
    checks:
      - {measure: norm_mean_change, below: 0.8, models: [r1_qwen_7b],
         otherwise: the norm does not fall}
      - {measure: norm_variance_change, above: 1.5, models: [r1_qwen_7b],
         otherwise: the norm's variance does not rise}
      - {measure: isotropy_change, above: 2, models: [r1_qwen_7b],
         otherwise: isotropy does not rise}
      - &falls {measure: participation_ratio_change, below: 0.8, models: [r1_qwen_7b],
                otherwise: the participation ratio does not fall}
      - {measure: participation_ratio_change, less: qwen_7b, below: -0.05,
         models: [r1_qwen_7b], otherwise: the standard model compresses as much}
  scale:
    text: The gap is there at 7B, 14B and 32B, while the hyperbolic probe stays level.
    plan: "Branch 1, against: the Euclidean failure has vanished by 14B."
    notebook: 1_scale
    study: minimum
    checks:
      - {<<: *gap, models: &ladder [r1_qwen_7b, r1_qwen_14b, r1_qwen_32b]}
      - {measure: hyperbolic_drop, below: 0.1, converged: 0, models: *ladder,
         otherwise: the hyperbolic probe fails too}
  trend:
    text: The gap holds or widens from 7B to 14B and 32B.
    plan: "Branch 1, expected: the gap does not shrink with size."
    notebook: 1_scale
    study: minimum
    checks:
      - &at_7b {<<: *premise, models: [r1_qwen_7b]}
      - {measure: workshop_gap, less: r1_qwen_7b, above: -0.15, converged: 0,
         models: [r1_qwen_14b, r1_qwen_32b], otherwise: the gap narrows with scale}
  scale_compression:
    text: The last blocks compress at every size at which there is a gap.
    plan: "Branch 1, expected: compression accompanies the gap in the larger models."
    notebook: 1_scale
    study: minimum
    checks:
      - {<<: *premise, models: *ladder}
      - {<<: *falls, models: *ladder}
  training:
    text: The gap comes with reasoning training of any kind, and not without it.
    plan: "Branch 2, expected: every kind of reasoner has it. Against: the 32B instruct model has it."
    nowhere: no gap anywhere
    notebook: 2_training
    study: full
    checks:
      - {<<: *gap, models: [r1_qwen_32b, qwq_32b, qwen3_32b_thinking]}
      - {<<: *no_gap, models: [qwen_7b, qwen_math_7b, qwen_14b, qwen_32b]}
  tokens:
    text: The hyperbolic probe reads depth better from thinking tokens than from the last token or the mean.
    plan: "Branch 2: the workshop's token-selection test is repeated on every reasoner."
    notebook: 2_training
    study: full
    checks:
      - &thinking
        measure: thinking_lead
        above: 0.05
        converged: 0
        models: [r1_qwen_7b, r1_qwen_14b, r1_qwen_32b, qwq_32b, qwen3_32b_thinking]
        otherwise: another pool does as well
  markers:
    text: Thinking tokens also beat as many other tokens of the trace.
    plan: "Added: a few tokens of any kind might do as well."
    notebook: 2_training
    study: full
    checks:
      - {<<: *thinking, measure: marker_lead, otherwise: random tokens do as well}
  geometry:
    text: Lorentz, product and other-curvature probes all reproduce the gap.
    plan: "Branch 4, expected: other curved spaces share the lead. Against: only one ball has it."
    notebook: 4_geometry
    study: minimum
    checks:
      - *at_7b
      - {<<: *gap, measure: geometry_gap, otherwise: a curved probe has no lead}
  seeds:
    text: The gap is there under every seed.
    plan: "Branch 4, expected: seeds agree, and the two probes' intervals lie apart."
    notebook: 4_geometry
    study: minimum
    checks:
      - *at_7b
      - {<<: *gap, measure: worst_seed_gap, otherwise: a seed shows no gap}
  precision:
    text: The gap is there at every precision, and changes little between them.
    plan: "Branch 4, expected: 4 bits and 16 agree. Against: the lead is lost at 16 bits."
    notebook: 4_geometry
    study: minimum
    checks:
      - *at_7b
      - {<<: *gap, measure: precision_gap, otherwise: a precision shows no gap}
      - {measure: precision_shift, above: -0.15, below: 0.15, converged: 0,
         models: [r1_qwen_7b], otherwise: the gap depends on precision}
  compression:
    text: In each model the gap opens at the layers where the participation ratio falls.
    plan: "Branch 5: a measure of compression predicts the gap's size in all the models."
    notebook: 5_mechanism
    study: full
    checks:
      - {<<: *premise, models: *ladder}
      - {measure: compression_link, below: -0.5, converged: 0, models: *ladder,
         otherwise: the gap does not follow compression}
  llama70b:
    text: The gap appears at 70B, on a Llama backbone.
    plan: "The 70B check: is the effect there at that size?"
    notebook: 7_llama70b
    study: full
    checks:
      - {<<: *gap, models: [r1_llama_70b]}

  # ---- What does it mean? These are the questions of helpers.audit, with its margins.
  conditioning:
    text: The gap is made by the two probes' front ends, and is gone once they share one.
    plan: "Branch 4: is the effect geometry, or a property of one probe?"
    notebook: 0_workshop
    study: workshop
    checks:
      - *at_7b
      - {measure: shared_front_gap, below: 0.1, converged: 0, models: [r1_qwen_7b],
         otherwise: the lead survives a shared front end}
  matched:
    text: Trained to convergence on standardised states, the hyperbolic probe has no lead.
    plan: "Branch 4: is the effect geometry, or a property of one probe?"
    notebook: 0_workshop
    study: gap
    checks:
      - *at_7b
      - {measure: matched_gap, below: 0.1, models: [r1_qwen_7b],
         otherwise: the lead survives matched training}
  rescaling:
    text: The gap is gone once the Euclidean probe's states are divided by one number.
    plan: "Added: the spread of the states might make the gap."
    notebook: 0_workshop
    study: gap
    checks:
      - *at_7b
      - {measure: rescaled_gap, below: 0.1, converged: 0, models: [r1_qwen_7b],
         otherwise: the lead survives rescaling}
  # The curve is data/calibration/curve.json, which was fitted on small models alone.
  spread:
    text: Spread predicts the Euclidean probe's score from 1.5B to 32B.
    plan: "Added: a curve that was frozen on small models should hold on large ones."
    notebook: 1_scale
    study: gap
    checks:
      - &predicted
        measure: prediction_error
        above: -0.2
        below: 0.2
        converged: 0
        models: [r1_qwen_1_5b, r1_qwen_7b, qwen_7b, qwen_math_7b, r1_qwen_14b, qwen_14b,
                 r1_qwen_32b, qwen_32b, qwq_32b, qwen3_32b_thinking, qwen3_32b_direct]
        otherwise: the frozen curve misses the score
  spread_70b:
    text: Spread predicts that score at 70B, on a Llama backbone.
    plan: "Added: the same curve should hold in another family."
    notebook: 7_llama70b
    study: gap
    checks:
      - {<<: *predicted, models: [r1_llama_70b, llama_70b]}
  spread_rotary:
    text: Spread predicts that score under the wrong rotary base too.
    plan: "Added: the same curve should hold however the distill is loaded."
    notebook: 0_workshop
    study: gap
    checks:
      - {<<: *predicted, models: [r1_qwen_7b_wrapped]}
  depth:
    text: The last block holds depth beyond the text's length and words, and beyond an untrained network.
    plan: "Added: the text itself might give depth away."
    notebook: 1_scale
    study: workshop
    checks:
      - &depth {measure: depth_lead, above: 0.05, models: [r1_qwen_7b],
                otherwise: a baseline does as well}
  prompt_depth:
    text: It holds such depth at the end of the prompt, before any reasoning is written.
    plan: "Added: a trace states its own depth."
    notebook: 1_scale
    study: workshop
    checks:
      - {<<: *depth, measure: prompt_depth_lead}
  proof_structure:
    text: The states say which statements of a ProofWriter proof are near each other.
    plan: "Branch 3, expected: distances in ProofWriter's proofs can be recovered."
    notebook: 3_tasks
    study: full
    checks:
      - &structure {measure: proof_structure, above: 0.1, models: *ladder,
                    otherwise: the states hold no more than each node's rank}
  proof_curvature:
    text: A curved probe fits ProofWriter's proofs better than the best flat one.
    plan: "Branch 3, expected: the lead extends to proofs. Against: it is confined to depth."
    notebook: 3_tasks
    study: full
    checks:
      - *structure
      - &stress {measure: proof_stress_lead, above: 0.005, models: *ladder,
                 otherwise: a flat probe fits as well}
      - &ranks {measure: proof_structure_lead, above: 0.01, models: *ladder,
                otherwise: the curved probe has no lead beyond rank}
  tree_structure:
    text: The states say which statements of a large irregular proof are near each other.
    plan: "Branch 3, on proofs large enough to show curvature."
    notebook: 3_tasks
    study: full
    checks:
      - &tree {<<: *structure, measure: tree_structure}
  tree_curvature:
    text: A curved probe fits large irregular proofs better than the best flat one.
    plan: "Branch 3, on proofs large enough to show curvature."
    notebook: 3_tasks
    study: full
    checks:
      - *tree
      - {<<: *stress, measure: tree_stress_lead}
      - {<<: *ranks, measure: tree_structure_lead}
