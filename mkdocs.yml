site_name: shiftproof
site_description: The most accurate image classifier for the field, and an honest figure for it.
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from elsewhere.
extra_css: [tables.css]
use_directory_urls: false # So that the built site opens from a folder.
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How to:
      - A model for the field: field.md
      - The app: app.md
      - Labelling the field: labelling.md
      - Deploying a model: shipping.md
      - Auditing a classifier: audit.md
      - Comparing methods: compare.md
      - A rare class: imbalance.md
      - Your own loop: own-loop.md
      - Running at scale: scale.md
  - Method cards:
      - All methods: methods/index.md
      - Anchoring: methods/anchor.md
      - FoRDE: methods/forde.md
      - SAM: methods/sam.md
      - USEFUL: methods/useful.md
      - WiSE-FT and BANG: methods/merging.md
      - Rare groups: methods/groups.md
  - Results: results.md
  - Reference:
      - Commands and Python names: reference.md
      - Data: data.md
      - Images: images.md
      - Files: files.md
      - How auto works: field-method.md
      - Models and training: training.md
      - Abstention: abstention.md
      - The report of a study: report.md
      - The verdict: verdict.md
      - Metrics: metrics.md
      - Corruptions: corruptions.md
      - The papers' claims: claims.md
      - Reproducing the claims: reproduce.md
      - Architecture: architecture.md
