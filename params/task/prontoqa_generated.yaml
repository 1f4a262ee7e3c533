reader: prontoqa
instruction: Reason step by step, then put True or False in \boxed{}.
credit: PrOntoQA (Saparov and He 2023), Apache-2.0.
sources:
  - file: prontoqa/generated
    how: Fill it with JSON files from the generator at github.com/asaparov/prontoqa.
