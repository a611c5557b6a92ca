"""An MkDocs hook that makes the site from the repository's root, and not from docs/ alone.

The README is then the home page, and a link works alike in the site and in a checkout.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PATTERNS = [
    "*.md",
    "LICENSE-*",
    "deploy/*",
    "docs/**/*.*",
    "examples/**/*.md",
    "examples/**/*.py",
    "benchmarks/*/README.md",
    "crates/ringfold/examples/*.rs",
]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The theme's files, and the repository's."""
    paths = sorted(path.relative_to(ROOT) for each in PATTERNS for path in ROOT.glob(each))
    ours = [
        File(str(path), str(ROOT), config.site_dir, config.use_directory_urls) for path in paths
    ]
    return Files([*(file for file in files if file.src_dir != config.docs_dir), *ours])
