site_name: uapjax
theme: readthedocs
use_directory_urls: false
exclude_docs: "*.py*"

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fences.py]
            filters: public
            separate_signature: true
            show_if_no_docstring: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            group_by_category: false
            members_order: source

nav:
  - index.md
  - Start: [examples.md, concepts.md, migrating.md]
  - Your data: [data.md, quantities.md, meshes.md, sphere.md, shapes.md]
  - Training and using a model: [training.md, models.md, commands.md, plots.md, model-files.md, fine-tuning.md, splits.md, trust.md]
  - Time series: [dynamics.md, records.md, forecasts.md]
  - Generative models and equations: [diffusion.md, conditioning.md, physics.md]
  - Large runs: [scaling.md, performance.md, measurements.md]
  - Building on it: [extending.md, neurons.md, interop.md, contributing.md]
  - The mathematics: [composition.md, papers.md, corrections.md]
  - API reference:
      - api/index.md
      - api/training.md
      - api/io.md
      - api/spaces.md
      - api/models.md
      - api/plot.md
      - api/dynamics.md
      - api/diffusion.md
      - api/physics.md
      - api/problems.md
      - api/neurons.md
      - api/embeddings.md
      - api/heads.md
      - api/interop.md
      - api/composition.md
