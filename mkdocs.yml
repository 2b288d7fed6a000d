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
            show_root_toc_entry: false
            show_source: false
            merge_init_into_class: true

nav:
  - index.md
  - Start: [concepts.md, training.md, fine-tuning.md, quantities.md, meshes.md, sphere.md, models.md, splits.md, trust.md, migrating.md]
  - Files: [commands.md, data.md, model-files.md, plots.md]
  - Other tasks: [dynamics.md, records.md, forecasts.md, shapes.md, physics.md, diffusion.md, conditioning.md]
  - Scale: [scaling.md, performance.md]
  - Mathematics: [neurons.md, composition.md, papers.md, corrections.md]
  - Building on it: [extending.md, interop.md, contributing.md]
  - API reference:
      - api/index.md
      - api/spaces.md
      - api/neurons.md
      - api/composition.md
      - api/embeddings.md
      - api/heads.md
      - api/models.md
      - api/training.md
      - api/problems.md
      - api/dynamics.md
      - api/physics.md
      - api/diffusion.md
      - api/io.md
      - api/plot.md
      - api/interop.md
