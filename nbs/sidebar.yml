# The reading order. tools/stage_docs.py expands each pattern in the order of the file names, and fails if a page is left out.
website:
  sidebar:
    contents:
      - text: Start here
        href: index.ipynb
      - section: Guide
        contents: ["guide/*"]
      - section: Foundations
        contents: ["book/0[1-3]_*"]
      - section: EPRC (2004)
        contents: ["book/0[4-8]_*", "studies/01_*"]
      - section: Selection by class (2017)
        contents: ["book/09_*", "book/1[0-2]_*", "studies/02_*"]
      - section: Beyond the papers
        contents: ["book/1[3-9]_*", "book/2*"]
      - section: How to
        contents: ["howto/*"]
      - section: Studies
        contents: ["studies/0[3-9]_*"]
      - section: Reference
        contents: ["reference/api*", "reference/com*", "reference/[!ac]*", "reference/ch*", "reference/con*"]
