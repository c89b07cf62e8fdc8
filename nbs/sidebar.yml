# The reading order. tools/stage_docs.py expands each pattern in the order of the file names, and fails if a page is left out.
website:
  sidebar:
    contents:
      - text: Start here
        href: index.ipynb
      - section: Guide
        contents: ["guide/*", "chapters/00_*"]
      - section: "1. From a file to a table"
        contents: ["chapters/0[1-9]*"]
      - section: "2. Columns and cuts"
        contents: ["chapters/1*"]
      - section: "3. Patterns"
        contents: ["chapters/2*"]
      - section: "4. Mine, refine, vote"
        contents: ["chapters/3*"]
      - section: "5. The papers' models"
        contents: ["chapters/4*"]
      - section: "6. The scorecard"
        contents: ["chapters/5*"]
      - section: "7. Evidence and shipping"
        contents: ["chapters/6*"]
      - section: "8. Evaluation"
        contents: ["chapters/7*"]
      - section: "9. Plots and widgets"
        contents: ["chapters/8[0-6]*"]
      - section: "10. Reports and commands"
        contents: ["chapters/8[7-9]*"]
      - section: "11. Underneath"
        contents: ["chapters/9*"]
      - section: How to
        contents: ["howto/*"]
      - section: Studies
        contents: ["studies/*"]
      - section: Reference
        contents: ["reference/api*", "reference/[!ac]*", "reference/c*"]
