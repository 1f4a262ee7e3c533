project:
  output-dir: _output
  render: [paper.qmd, supplement.qmd]
  pre-render: study report  # runs notebooks/report/ into _report/
notebook-links: false
notebook-view: false
bibliography: references.bib
filters: [prose.lua]
number-sections: true
execute: {echo: false, warning: false, daemon: false}
format:
  html:
    toc: true
    embed-resources: true
    grid: {body-width: 950px}  # wide enough for the tables
    html-math-method: mathml
    include-in-header: {text: "<style>table {font-size: 0.8rem}</style>"}
  typst:
    papersize: us-letter
    fontsize: 10pt
    margin: {x: 1in, y: 1in}
    citeproc: true
    include-in-header:
      text: |
        #show table: set text(size: 7.5pt, hyphenate: false)
        #show table: set par(justify: false)
        #set table(inset: 3.5pt)
        #show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
        // A short table stays on one page.
        #show figure.where(kind: "quarto-float-tbl"): it => layout(page => {
          let is_long = measure(it, width: page.width).height > page.height / 3
          block(breakable: is_long, it)
        })
        #show figure.caption: set text(size: 9pt)
        #show figure.caption: set align(left)
        #show figure.caption.where(position: top): set block(sticky: true)
