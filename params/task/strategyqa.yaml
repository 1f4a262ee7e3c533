reader: strategyqa
instruction: Reason step by step, then put Yes or No in \boxed{}.
credit: StrategyQA (Geva et al. 2021), MIT.
sources:
  - file: strategyqa/train.json
    url: https://raw.githubusercontent.com/eladsegal/strategyqa/1ba1e97452e189569357876f2854b01357ffbe37/data/strategyqa/train.json
    sha256: 0f72560b8a6fad3db847d2f1a7524fb087297843bb45a8d3245ffd68cbe0de12
