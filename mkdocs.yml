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
  - Manual:
      - Start: index.md
      - A model for the field: field.md
      - Labelling the field: labelling.md
      - Your data: data.md
      - Images: images.md
      - Reading the report: report.md
      - A rare class: imbalance.md
      - Choosing a method: choosing.md
      - Your own loop: own-loop.md
      - Auditing: audit.md
      - Shipping: shipping.md
      - Scale: scale.md
  - The cards:
      - All methods: methods/index.md
      - Anchoring: methods/anchor.md
      - FoRDE: methods/forde.md
      - SAM: methods/sam.md
      - USEFUL: methods/useful.md
      - WiSE-FT and BANG: methods/merging.md
      - Rare groups: methods/groups.md
  - Evidence:
      - On six real shifts: field-results.md
      - What the methods gain: claims.md
      - Reproducing them: reproduce.md
      - Speed: speed.md
  - Reference:
      - Commands, names and files: reference.md
      - How auto works: field-method.md
      - Models and training: training.md
      - The verdict: verdict.md
      - Metrics: metrics.md
      - Corruptions: corruptions.md
      - Architecture: architecture.md
