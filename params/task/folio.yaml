# Version 0.0, which needs no login. A corrected second version, yale-nlp/FOLIO on the
# Hugging Face hub, is gated: set `hub: yale-nlp/FOLIO` to read that instead.
reader: folio
instruction: Reason step by step, then put True, False or Unknown in \boxed{}.
credit: FOLIO (Han et al. 2022), CC BY-SA 4.0, which also covers the derived graphs.
sources:
  - file: folio/folio-train.jsonl
    url: https://raw.githubusercontent.com/Yale-LILY/FOLIO/5d7bb84c7edab3fb358e057d2807f19cf5cf5e2d/data/v0.0/folio-train.jsonl
    sha256: 008d34b750d31fa7f014e953228adf4db81ec34bbda9e7f67c96c60438d1e6b2
