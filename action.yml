name: Agora
description: Hunt a consensus library for logic bugs, on a pull request or every night
branding: {icon: search, color: blue}

inputs:
  target:
    description: The code to hunt, in any form that --repo takes. With a base, a git checkout
    default: .
  home:
    description: The folder with Agora's catalog, dismissals and fixed bugs
    default: .agora
  base:
    description: The branch to compare with. If it is empty, the whole target is hunted
    default: ${{ github.base_ref }}
  fail-on:
    description: new, confirmed, suspected or never. The default is new with a base, else confirmed
    default: ""
  iterations:
    description: How many to run. The default is 10 with a base, else as many as fit max-time
    default: ""
  max-time:
    description: When to stop hunting
    default: 20m
  args:
    description: More flags for the hunt, such as --voters 3,5
    default: ""
  name:
    description: Names the artifact and the caches. Give each job of a matrix its own
    default: agora

outputs:
  exit-code:
    description: Agora's exit code
    value: ${{ steps.hunt.outputs.exit-code }}
  sarif:
    description: The path of the SARIF file
    value: ${{ steps.hunt.outputs.sarif }}
  junit:
    description: The path of the JUnit file
    value: ${{ steps.hunt.outputs.junit }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Prepare the sandbox
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/prepare.sh"'
      env:
        INPUT_HOME: ${{ inputs.home }}
        INPUT_NAME: ${{ inputs.name }}

    - id: binary
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/agora/bin
        key: ${{ steps.prepare.outputs.binary-key }}
    - if: steps.binary.outputs.cache-hit != 'true'
      name: Install Agora
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/agora/bin
        key: ${{ steps.prepare.outputs.binary-key }}

    # A stored cache never changes, so each run saves under a new key, and restores the latest.
    - uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.state-paths }}
        key: ${{ steps.prepare.outputs.state-key }}
        restore-keys: ${{ steps.prepare.outputs.state-prefix }}
    - id: hunt
      name: Hunt
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/hunt.sh"'
      env:
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_HOME: ${{ inputs.home }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ITERATIONS: ${{ inputs.iterations }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_ARGS: ${{ inputs.args }}
    - uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.state-paths }}
        key: ${{ steps.prepare.outputs.state-key }}
    - if: ${{ !cancelled() && steps.hunt.outputs.artifact }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.hunt.outputs.artifact }}
        overwrite: true

    # Last, so that a run with findings still saves its caches and its evidence.
    - name: Give the verdict
      shell: bash
      run: exit "$EXIT_CODE"
      env:
        EXIT_CODE: ${{ steps.hunt.outputs.exit-code }}
