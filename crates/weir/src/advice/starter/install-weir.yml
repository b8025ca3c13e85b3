name: Install Weir
description: Builds Weir from git and caches it. Weir is in no registry, where its name may belong to another program.
inputs:
  url:
    description: The git address of Weir
    required: true
  rev:
    description: The commit to build
    required: true
runs:
  using: composite
  steps:
    - if: inputs.url == '' || inputs.rev == ''
      shell: bash
      run: |
        echo "::error::Set the Actions variables WEIR_GIT_URL and WEIR_GIT_REV to Weir's git address and a commit."
        exit 1
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ~/weir
        key: weir-${{ runner.os }}-${{ runner.arch }}-${{ inputs.rev }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        URL: ${{ inputs.url }}
        REV: ${{ inputs.rev }}
      run: |
        rustup toolchain install @RUST@ --profile minimal
        cargo +@RUST@ install --locked --root ~/weir --git "$URL" --rev "$REV" weir
    # Saved at once, because a job that finds bad data fails, and a failed job saves nothing at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ~/weir
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - shell: bash
      run: echo ~/weir/bin >> "$GITHUB_PATH"
