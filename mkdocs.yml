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
  - Guides:
      - data.md
      - raw-text.md
      - encoders.md
      - transformers.md
      - incomplete-labels.md
      - nested-spans.md
      - few-labels.md
      - experiments.md
      - tagging.md
      - rules.md
      - redaction.md
      - many-documents.md
      - serving.md
      - torch.md
  - Figures:
      - results.md
      - speed.md
      - speed-cpu.md
      - speed-cuda.md
  - Reference:
      - command-line.md
      - options.md
      - api.md
      - limits.md
      - changelog.md
  - Developing:
      - architecture.md
      - contributing.md
