# PrOntoQA's authors publish a generator. These are a third party's files from it.
reader: prontoqa
instruction: Reason step by step, then put True or False in \boxed{}.
credit: PrOntoQA (Saparov and He 2023), Apache-2.0, in files from github.com/gpoesia/certified-reasoning (MIT).
sources:
  - file: prontoqa/v1/1hop_random.json
    url: https://raw.githubusercontent.com/gpoesia/certified-reasoning/70a288989d37bf97a4f4372b80a01ba7cae184fb/learning/prontoqa/1hop_random.json
    sha256: 813822656eab495c806d7381e8db4af0bffe7c2cb787e6565a425c004ea99eae
  - file: prontoqa/v1/2hop_random.json
    url: https://raw.githubusercontent.com/gpoesia/certified-reasoning/70a288989d37bf97a4f4372b80a01ba7cae184fb/learning/prontoqa/2hop_random.json
    sha256: fba5067fd4006ac7fe8e67b8cdb046b8804fabaa339ccbb8672df960de406b23
  - file: prontoqa/v1/3hop_random.json
    url: https://raw.githubusercontent.com/gpoesia/certified-reasoning/70a288989d37bf97a4f4372b80a01ba7cae184fb/learning/prontoqa/3hop_random.json
    sha256: 6c9c2fb18d5a12d57db5972214b5ed17e8dff05a7f737a96d8647c6c21294524
  - file: prontoqa/v1/4hop_random.json
    url: https://raw.githubusercontent.com/gpoesia/certified-reasoning/70a288989d37bf97a4f4372b80a01ba7cae184fb/learning/prontoqa/4hop_random.json
    sha256: 08e8fc41811de5e16225623c4ed6da190b76a004a9b945de74d976993977f9e5
  - file: prontoqa/v1/5hop_random.json
    url: https://raw.githubusercontent.com/gpoesia/certified-reasoning/70a288989d37bf97a4f4372b80a01ba7cae184fb/learning/prontoqa/5hop_random.json
    sha256: 0a734b3a654666f39bd8d61ffbac8263e3f25e622efbb5753b670c9158290fea
