"""The lock files that package managers write, and the manifest that each follows."""

MANIFEST_OF = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), "pyproject.toml"),
    **dict.fromkeys(
        ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
        "package.json",
    ),
    "Pipfile.lock": "Pipfile",
    "Cargo.lock": "Cargo.toml",
    "go.sum": "go.mod",
    "go.work.sum": "go.mod",
    "Gemfile.lock": "Gemfile",
    "composer.lock": "composer.json",
    "gradle.lockfile": "build.gradle",
    "packages.lock.json": "*.csproj",
    "mix.lock": "mix.exs",
    "deno.lock": "deno.json",
    "pubspec.lock": "pubspec.yaml",
    "Package.resolved": "Package.swift",
    "pixi.lock": "pixi.toml",
}
