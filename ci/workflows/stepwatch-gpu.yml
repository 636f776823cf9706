<% import "steps.jinja" as shared with context %>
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
  STEPWATCH_SOURCE: << source | yaml >>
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
<< shared.install() >>
      - name: Measure, confirm and bisect
        env:
<< shared.git_access() >>
        run: stepwatch nightly --budget 2h --machine "$MACHINE" --no-notify<< where >>
