# What the fine-tuned arms of study=pair share.
defaults: [pair_base, _self_]
training: finetuned
finetune:
  task: animals_training
  problems: 600
