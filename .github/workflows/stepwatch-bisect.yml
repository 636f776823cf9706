# Names the commit and the functions behind a change. Start it from the Actions tab.
name: stepwatch bisect

on:
  workflow_dispatch:
    inputs:
      target:
        description: GOOD..BAD, or an incident's id
        required: true
      bench:
        description: Benchmarks, as a regular expression
      project:
        description: A project that the config lists
      gpu:
        description: Use the GPU runner
        type: boolean

permissions: {}

concurrency:
  group: stepwatch-bisect-${{ inputs.target }}-${{ inputs.bench }}-${{ inputs.project }}-${{ inputs.gpu }}

env:
  STEPWATCH_SOURCE: "."
  STEPWATCH_RESULTS_BRANCH: stepwatch-results
  MACHINE: ${{ inputs.gpu && vars.STEPWATCH_GPU_RUNNER || 'github-cpu' }}

jobs:
  bisect:
    runs-on: ${{ inputs.gpu && vars.STEPWATCH_GPU_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    permissions:
      contents: write # the results branch
    steps:
      - name: Refuse a GPU that is not there
        if: inputs.gpu && vars.STEPWATCH_GPU_RUNNER == ''
        run: |
          echo "::error::Set the repository variable STEPWATCH_GPU_RUNNER to the runner's label."
          exit 2
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
          clean: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install stepwatch
        run: |
          python -m venv --clear "$RUNNER_TEMP/tool"
          "$RUNNER_TEMP/tool/bin/pip" install --quiet "$STEPWATCH_SOURCE"
          mkdir -p "$RUNNER_TEMP/bin"
          ln -sf "$RUNNER_TEMP/tool/bin/stepwatch" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - name: Restore environments
        id: environments
        if: ${{ !inputs.gpu }}
        uses: actions/cache/restore@v5
        with:
          path: |
            **/stepwatch/locks
            **/stepwatch/environments
          key: stepwatch-${{ hashFiles('**/asv.conf.json*') }}
          restore-keys: stepwatch-${{ hashFiles('**/asv.conf.json*') }}-
      - name: Pull results
        id: pull
        env:
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
        run: stepwatch sync --pull-only
      - name: Bisect
        # As variables, inputs stay text whatever they hold.
        env:
          TARGET: ${{ inputs.target }}
          BENCH: ${{ inputs.bench }}
          PROJECT: ${{ inputs.project }}
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
        run: >-
          stepwatch bisect --budget 1h --machine "$MACHINE" --profiles "$RUNNER_TEMP/profiles"
          ${BENCH:+"--bench=$BENCH"} ${PROJECT:+"--project=$PROJECT"} -- "$TARGET"
      - name: Push results
        if: ${{ !cancelled() && steps.pull.outcome == 'success' }}
        env:
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
        run: stepwatch sync
      - uses: actions/upload-artifact@v7
        with:
          name: profiles
          path: ${{ runner.temp }}/profiles
          if-no-files-found: ignore
