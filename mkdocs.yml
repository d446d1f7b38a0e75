# `make docs` builds the manual. Neither the build nor the pages fetch anything, so there are no web fonts and no
# repo_url, for which the theme would ask the repository's host about stars.
site_name: schedfront
site_description: Replay a cluster's job history, and search for better scheduler settings
site_dir: build/docs
use_directory_urls: false  # so that the pages also open straight from the disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/mkdocs_hooks.py]
not_in_nav: /repository/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [wide.css]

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
            extensions: [scripts/docstring_examples.py]
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_root_heading: true
            show_bases: false
            show_source: false
            show_labels: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

nav:
  - Start:
      - index.md
      - quickstart.md
      - concepts.md
  - Guides:
      - guides/slurm.md
      - guides/kueue.md
      - guides/ray.md
      - guides/research.md
  - Searching:
      - logs.md
      - experiments.md
      - runs.md
      - decision.md
      - report.md
      - cluster.md
  - For Slurm administrators:
      - collect.md
      - sites.md
      - health.md
      - advice.md
      - export.md
      - plan.md
      - forecasts.md
      - slurm.md
  - For GPU platform teams:
      - kueue.md
      - kueue-policies.md
      - gpu.md
      - live.md
  - For researchers:
      - python.md
      - policies.md
      - own.md
      - batch.md
      - placement.md
  - Methods and figures:
      - methods/search.md
      - methods/coverage.md
      - methods/held-out-test.md
      - methods/own-code.md
      - methods/slurm-site.md
      - methods/slurm-calibration.md
      - methods/patch-choice.md
      - methods/health.md
      - methods/plan.md
      - methods/kueue.md
      - methods/gpu.md
      - methods/batch.md
      - methods/placement.md
      - methods/forecasts.md
      - studies.md
      - performance.md
  - Reference:
      - reference/commands.md
      - reference/keys.md
      - reference/python.md
      - limits.md
  - Development:
      - architecture.md
      - lab.md
