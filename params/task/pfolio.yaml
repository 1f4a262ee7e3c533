# No `credit`: the terms of the gate are unchecked, so nothing of it is released.
reader: pfolio
instruction: Reason step by step, then put True, False or Unknown in \boxed{}.
sources:
  - file: pfolio/P-FOLIO.csv
    hub: yale-nlp/P-FOLIO
    how: The dataset is gated, so accept its terms and run `hf auth login`.
  - file: pfolio/FOLIO.csv
    hub: yale-nlp/P-FOLIO
    how: The dataset is gated, so accept its terms and run `hf auth login`.
