project:
  output-dir: _docs

website:
  title: "eprc"
  description: "Find rare cases in a table, and say why in patterns that a person can read"
