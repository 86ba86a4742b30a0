site_name: agnostic_dm
site_description: Least squares, neighbours, trees, forests and boosting that run where your array lives
theme:
  name: readthedocs
  navigation_depth: 2
use_directory_urls: false  # so that the built site can be read from a folder
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/pictures.py]

nav:
  - Getting started: index.md
  - recipes.md
  - Models:
      - least-squares.md
      - linear-models.md
      - glm.md
      - neighbors.md
      - trees.md
      - pruning.md
      - reading.md
      - forests.md
      - boosting.md
      - explaining.md
  - Data and devices:
      - tables.md
      - arrays.md
      - gpu.md
      - dask.md
  - In your work:
      - saving.md
      - pytorch.md
      - scikit-learn.md
      - performance.md
      - limits.md
  - Look-up:
      - reference.md
      - architecture.md
      - contributing.md
      - simulator.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            inherited_members: true
            docstring_style: numpy
            docstring_section_style: list
            filters:
              - "!^_"
              - "!^set_.*_request$"
              # Fitted attributes are described with their class; only properties have more to say.
              - "!^(?!estimators_|feature_importances_).*_$"
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
