# The manual as a site. Paths are from the repository's root: see scripts/site_files.py.
site_name: Ringfold
site_dir: target/site
hooks: [scripts/site_files.py]
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Guides:
      - docs/guides/first-model.md
      - docs/guides/tables.md
      - docs/guides/tolerance.md
      - docs/guides/slow.md
      - docs/guides/refused.md
      - docs/guides/deploying.md
      - docs/guides/serving.md
      - docs/guides/browser.md
      - docs/guides/sharing-results.md
      - docs/guides/gpus.md
      - docs/guides/several-machines.md
      - docs/guides/engine.md
      - docs/guides/extending.md
      - docs/guides/rust.md
      - examples/README.md
  - Explanations:
      - docs/explanations/concepts.md
      - docs/explanations/architecture.md
      - docs/explanations/compiler.md
      - docs/explanations/packing.md
      - docs/explanations/trees.md
      - docs/explanations/guard.md
      - docs/explanations/runtime.md
      - docs/explanations/ckks.md
      - docs/explanations/bootstrapping.md
      - docs/explanations/gpu.md
  - Reference:
      - For users:
          - docs/reference/models.md
          - docs/reference/command-line.md
          - docs/reference/service.md
          - docs/reference/capture.md
          - docs/reference/estimators.md
          - docs/reference/onnx.md
          - docs/reference/functions.md
          - docs/reference/comparisons.md
          - docs/reference/client-parts.md
          - docs/reference/data-files.md
          - docs/reference/ranks.md
          - docs/reference/limits.md
          - docs/reference/performance.md
      - For researchers:
          - docs/reference/engine.md
          - docs/reference/python.md
          - docs/reference/ir-text.md
          - docs/reference/dialects.md
          - docs/reference/passes.md
          - docs/reference/interpreter.md
          - docs/reference/runtime.md
          - docs/reference/formats.md
          - docs/reference/artifact-store.md
          - docs/reference/names.md
  - The project:
      - SECURITY.md
      - CHANGELOG.md
      - docs/guides/contributing.md

not_in_nav: |
  /benchmarks/*/README.md
  /examples/*/README.md
