project:
  type: website

execute:
  enabled: false

format:
  html:
    # Nothing here comes from another host: system fonts, and formulas that the browser draws itself.
    theme: [default, styles.scss]
    html-math-method: mathml
    toc: true
    code-overflow: scroll
    grid:
      sidebar-width: 290px
      body-width: 900px
      margin-width: 200px

website:
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1

metadata-files: [nbdev.yml, sidebar.yml]
