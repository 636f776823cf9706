# Runs once the repository variable STEPWATCH_GPU_RUNNER holds a self-hosted runner's label.
# It is apart from the hosted night, which reports its results and never waits for this runner.
name: stepwatch gpu

on:
  schedule:
    - cron: "23 0 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: stepwatch-gpu

env:
  STEPWATCH_SOURCE: "."
  STEPWATCH_RESULTS_BRANCH: stepwatch-results
  MACHINE: ${{ vars.STEPWATCH_GPU_RUNNER }}

jobs:
  measure:
    if: vars.STEPWATCH_GPU_RUNNER != ''
    runs-on: ${{ vars.STEPWATCH_GPU_RUNNER }}
    timeout-minutes: 165
    permissions:
      contents: write # the results branch
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
          clean: false # Environments stay from night to night.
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
      - name: Measure, confirm and bisect
        env:
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
        run: stepwatch nightly --budget 2h --machine "$MACHINE" --no-notify
