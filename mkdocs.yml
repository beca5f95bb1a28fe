# The manual's site, which `make docs` builds with Zensical.
site_name: hf-neurocrf
docs_dir: build/pages  # which tools/site_pages.py fills
site_dir: build/site
use_directory_urls: false  # so that the pages open from a folder, with no server

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_", "^__call__$"]
            docstring_section_style: list
            # One entry may describe several arguments, and the types stand in the signatures.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - switching.md
      - crfs.md
  - Bring your data:
      - data.md
      - incomplete-labels.md
      - nested-spans.md
      - raw-text.md
  - Train:
      - training.md
      - evaluating.md
      - few-labels.md
      - experiments.md
      - transformers.md
      - torch.md
  - Use a model:
      - tagging.md
      - many-documents.md
      - rules.md
      - redaction.md
      - serving.md
  - Figures:
      - results.md
      - speed.md
      - speed-cpu.md
      - speed-cuda.md
  - Reference:
      - options.md
      - api.md
      - limits.md
      - changelog.md
  - Developing:
      - architecture.md
      - contributing.md
