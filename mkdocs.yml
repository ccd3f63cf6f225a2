site_name: envkit
# `python -m docs.site_pages` fills it.
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site_pages.py:AsShown]
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            merge_init_into_class: true
            inherited_members: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - concepts.md
      - from-acme.md
      - from-gymnasium.md
      - simulator.md
      - examples.md
  - Tasks:
      - suites.md
      - recipes.md
      - running.md
  - Wrappers and specs:
      - wrappers.md
      - pixels.md
      - writing-wrappers.md
      - specs.md
      - testing.md
  - Training and deploying:
      - batch.md
      - engines.md
      - pipelines.md
      - recording.md
      - snapshots.md
      - models.md
  - Reference:
      - performance.md
      - API:
          - reference.md
          - api/envkit.md
          - api/envkit.specs.md
          - api/envkit.transforms.md
          - api/envkit.wrappers.md
          - api/envkit.suites.md
          - api/envkit.config.md
          - api/envkit.recipes.md
          - api/envkit.recording.md
          - api/envkit.batch.md
          - api/envkit.loops.md
          - api/envkit.testing.md
          - api/envkit.testing.fakes.md
          - api/envkit.testing.probes.md
          - api/envkit.testing.strategies.md
          - api/envkit.models.md
      - changelog.md
      - building.md
