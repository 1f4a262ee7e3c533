reader: proofwriter
instruction: Reason step by step, then put True or False in \boxed{}.
credit: ProofWriter (Tafjord, Dalvi and Clark 2021), CC BY.
sources:
  - file: proofwriter/OWA/depth-5/meta-test.jsonl
    url: https://aristo-data-public.s3.amazonaws.com/proofwriter/proofwriter-dataset-V2020.12.3.zip
    sha256: bbc5694901e8306d0bd659aa1ad53ccfd02c201864f4b320ffa3777827d1fc26
    member: proofwriter-dataset-V2020.12.3/OWA/depth-5/meta-test.jsonl
